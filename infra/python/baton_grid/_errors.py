from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ._types import JobStatus


class BatonError(Exception):
    """The base of this package's errors."""

    __module__ = "baton_grid"


class ApiError(BatonError):
    """Baton refused the request. Branch on `code`; the message is for people."""

    __module__ = "baton_grid"

    def __init__(self, status: int, code: str, message: str) -> None:
        # All three go into `args`, so that the error survives pickling.
        super().__init__(status, code, message)
        self.status = status
        self.code = code

    def __str__(self) -> str:
        return str(self.args[2])


class JobError(BatonError):
    """The job failed or was cancelled, so it has no result. `job` is its status."""

    __module__ = "baton_grid"

    def __init__(self, job: JobStatus) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        ending = "failed" if self.job["state"] == "FAILED" else "was cancelled"
        cause = f": {self.job['error']}" if self.job["error"] else ""
        return f"Job {self.job['job_id']} {ending}{cause}"

    def __repr__(self) -> str:
        return f"JobError({str(self)!r})"


class Unreachable(BatonError):
    """Baton, or what it depends on, stayed away for longer than the client would wait."""

    __module__ = "baton_grid"


class WaitTimeout(BatonError, TimeoutError):
    """The client stopped waiting. The work goes on."""

    __module__ = "baton_grid"


@contextmanager
def ignoring_status(status: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != status:
            raise
