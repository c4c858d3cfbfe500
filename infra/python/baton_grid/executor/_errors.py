from __future__ import annotations

from .._errors import JobError
from .._types import JobStatus


class CallError(JobError):
    """A JobError with a message of its own."""

    def __init__(self, job: JobStatus, message: str) -> None:
        super().__init__(job)
        self.args = (job, message)

    def __str__(self) -> str:
        return str(self.args[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class DependencyFailed(CallError):
    """A future that the call needs failed or was cancelled. Its exception is this one's `__cause__`."""

    __module__ = "baton_grid.executor"


class RemoteError(CallError):
    """The function raised an exception whose class cannot be loaded here."""

    __module__ = "baton_grid.executor"


class UntrustedResult(CallError):
    """A guest may have written the job's result or exception, so it was not unpickled."""

    __module__ = "baton_grid.executor"


class RemoteTraceback(Exception):
    """The `__cause__` of a function's exception, which makes Python print where it was raised."""

    __module__ = "baton_grid.executor"


def job_label(job: JobStatus) -> str:
    return f"{job['job_id']} ({job['name']})" if job["name"] else job["job_id"]
