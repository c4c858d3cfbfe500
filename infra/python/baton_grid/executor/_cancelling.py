from __future__ import annotations

import threading
from collections.abc import Callable

from .._connection import Connection, log
from .._errors import ApiError, ignoring_status
from .._group import group_path
from ._crew import Crew
from ._watching import call_patiently

# Below this, a request for each job is as quick.
_MANY_JOBS = 20
_PATIENCE_SECONDS = 60
# Baton answers for a group once it has stored the end of each job.
_SECONDS_PER_JOB = 0.1


class Canceller:
    """Cancels jobs in the background, so that neither an event loop nor Ctrl-C waits for a Baton that is away."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._connection = connection
        self._group = group
        self._waiting: set[str] = set()
        self._own_jobs = 0
        self._lock = threading.Lock()
        self._crew = Crew("baton-cancel", 4)

    def cancel(self, job_id: str) -> None:
        with self._lock:
            self._waiting.add(job_id)
        self._crew.run(lambda: self._cancel(job_id))

    def cancel_once_known(self, get_ids: Callable[[], list[str]]) -> None:
        def cancel_all() -> None:
            for job_id in reversed(get_ids()):
                self.cancel(job_id)
            self._hurry()

        self._crew.run(cancel_all)

    def hurry(self, own_jobs: int) -> None:
        """For an executor that gives up all its jobs: one request will do, if the group holds no others."""
        self._own_jobs = own_jobs
        self._hurry()

    def _hurry(self) -> None:
        with self._lock:
            covered = set(self._waiting)

        def cancel_group() -> None:
            path = group_path(self._group)
            with ignoring_status(404):
                if sum(call_patiently(self._connection, "GET", path)["counts"].values()) == self._own_jobs:
                    call_patiently(
                        self._connection, "POST", f"{path}/cancel", server_wait=len(covered) * _SECONDS_PER_JOB
                    )
                    with self._lock:
                        self._waiting -= covered

        if self._own_jobs and len(covered) >= _MANY_JOBS:
            self._crew.run(cancel_group, first=True)

    def wait(self) -> bool:
        """Whether all have been cancelled. It gives up once a long time has passed without progress."""
        while True:
            before = len(self._waiting)
            if self._crew.join(_PATIENCE_SECONDS):
                return True
            if len(self._waiting) == before:
                return False

    def _cancel(self, job_id: str) -> None:
        try:
            if job_id in self._waiting:
                call_patiently(self._connection, "DELETE", f"/jobs/{job_id}")
        except ApiError as error:
            # These two say that it has ended already.
            if error.status not in (404, 409):
                log.warning("Job %s could not be cancelled: %s", job_id, error)
        with self._lock:
            self._waiting.discard(job_id)
