"""Runs Python functions as jobs. `Baton.executor()` makes the executor."""

from ._errors import DependencyFailed, RemoteError, UntrustedResult
from ._executor import Executor
from ._future import Future

__all__ = ["DependencyFailed", "Executor", "Future", "RemoteError", "UntrustedResult"]
