from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from ._connection import Connection, segment
from ._errors import JobError
from ._types import JobStatus, ListedCheckpoint
from ._waiting import poll_until


class Job:
    """One job, from `Baton.submit` or `Baton.job`. Making the handle sends nothing."""

    def __init__(
        self, connection: Connection, job_id: str, end_stands: Callable[[JobStatus], bool] = lambda _: True
    ) -> None:
        if not isinstance(job_id, str) or not job_id:
            raise TypeError(f"A job's id is text, not {job_id!r}.")
        self.id = job_id
        self._connection = connection
        self._path = f"/jobs/{segment(job_id)}"
        # Whether an end is the job's last word. A driver says no to one that it undoes.
        self._end_stands = end_stands

    def status(self) -> JobStatus:
        """The job as it is now."""
        return cast(JobStatus, self._connection.call("GET", self._path))

    def wait(self, timeout: float | None = None) -> JobStatus:
        """The job once it has ended, in whatever way. Raises WaitTimeout after `timeout` seconds."""

        def is_final(job: JobStatus) -> bool:
            return job["state"] in ("COMPLETED", "FAILED", "CANCELLED") and self._end_stands(job)

        ended = poll_until(self._connection, self._path, is_final, what=f"job {self.id}", timeout=timeout)
        return cast(JobStatus, ended)

    def result(self, timeout: float | None = None) -> Any:
        """The value in the job's result.json, or None if it wrote none. Raises JobError unless the job completes."""
        job = self.wait(timeout)
        if job["state"] != "COMPLETED":
            raise JobError(job)
        return job["result"]

    def checkpoints(self) -> list[ListedCheckpoint]:
        """Newest first. `current` marks the one that it would resume from."""
        return list(self._connection.call("GET", f"{self._path}/checkpoints")["checkpoints"])

    def cancel(self) -> None:
        """Raises an ApiError with status 409 if the job has ended."""
        self._connection.call("DELETE", self._path, already_done=409)

    def retry(self, *, checkpoint: str | None = None) -> None:
        """Queues a failed or cancelled job again, from its latest checkpoint or the one given."""
        self._connection.call("POST", f"{self._path}/retry", query={"checkpoint": checkpoint}, already_done=409)

    def purge(self) -> None:
        """Deletes an ended job with its log and checkpoints."""
        self._connection.call("POST", f"{self._path}/purge", already_done=404)

    def approve(self) -> None:
        """Lets a job run that waits for its worker's review."""
        self._connection.call("POST", f"{self._path}/approve")

    def reject(self) -> None:
        """Queues a job that waits for review again, for other workers."""
        self._connection.call("POST", f"{self._path}/reject")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        return f"<Job {self.id}>"
