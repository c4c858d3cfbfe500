"""Changes to a framework's objects that last for one call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .worker import Unsupported


def require(owner: Any, *names: str) -> None:
    missing = [name for name in names if not hasattr(owner, name)]
    if missing:
        kind = owner if isinstance(owner, type) else type(owner)
        raise Unsupported(f"this version's {kind.__name__} has no {missing[0]}")


@contextmanager
def replaced(owner: Any, **values: Any) -> Iterator[None]:
    """Goes past `__setattr__`, which may forbid the change or keep track of it."""
    own = vars(owner)
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            own.pop(name, None)
        own.update(before)
