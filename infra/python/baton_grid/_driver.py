from __future__ import annotations

import hashlib
import json
import secrets
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._connection import Connection
from ._errors import BatonError, ignoring_status
from ._group import group_path
from ._job import Job
from ._listing import list_jobs
from ._lists import JobList
from ._progress import ProgressOption
from ._request import JobRequest, requests_for
from ._submitting import post_job, prepare
from ._types import JobStatus

if TYPE_CHECKING:
    from typing_extensions import Unpack

_RENEWALS_PER_LEASE = 4
_SUBMISSIONS_AT_ONCE = 8


def _identity(request: dict[str, Any]) -> str:
    """The same for equal requests, whatever the order of their fields.

    Secrets count by name only. What was left out of a project does not count: a new log file there changes no job.
    """
    fields = {**request, "secrets": sorted(request.get("secrets", ())), "unsent_paths": None}
    with suppress(KeyError, ValueError):
        fields["training_config_json"] = json.loads(request["training_config_json"])
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _was_orphaned(job: JobStatus) -> bool:
    return job["state"] == "CANCELLED" and "driver" in (job["error"] or "")


class Driver:
    """A program's lease on a group of jobs, from `Baton.driver`.

    When the program leaves or dies, the jobs that have not started are cancelled.
    """

    def __init__(self, connection: Connection, group: str | None, discard_results: bool) -> None:
        self.group = group or f"driver-{secrets.token_hex(8)}"
        self._connection = connection
        self._lease_path = f"{group_path(self.group)}/lease"
        self._discard_results = discard_results
        self._times_submitted: Counter[str] = Counter()
        self._job_ids: set[str] = set()
        self._has_left = threading.Event()
        self._counting = threading.Lock()
        self._renewing = threading.Lock()
        self._reviving = threading.Lock()
        interval = connection.retrying(self._renew)["lease_seconds"] / _RENEWALS_PER_LEASE
        threading.Thread(target=self._keep_lease, args=(interval,), name="baton-lease", daemon=True).start()

    def submit(self, *, progress: ProgressOption = None, **request: Unpack[JobRequest]) -> Job:
        """Gives the job that an earlier driver of this group made of the same request, if there is one."""
        return self._submit(*self._keyed([request], progress)[0])

    def map(
        self, configs: Iterable[Mapping[str, Any]], *, progress: ProgressOption = None, **request: Unpack[JobRequest]
    ) -> list[Job]:
        """One job for each config. After a restart the list may differ: only new configs become new jobs."""
        keyed = self._keyed(requests_for(request, configs), progress)
        threads = ThreadPoolExecutor(_SUBMISSIONS_AT_ONCE)
        try:
            return JobList(threads.map(lambda pair: self._submit(*pair), keyed))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def leave(self) -> None:
        """Gives up the lease. Jobs that have not started are cancelled; running ones finish."""
        # A renewal that arrived late would take the lease again.
        with self._renewing:
            if self._has_left.is_set():
                return
            self._has_left.set()
        with ignoring_status(404):
            self._connection.call("DELETE", self._lease_path)

    def __enter__(self) -> Driver:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def __repr__(self) -> str:
        return f"<Driver of {self.group!r}>"

    def _keyed(self, requests: list[JobRequest], progress: ProgressOption) -> list[tuple[dict[str, Any], str]]:
        """Each request as the API takes it, with its idempotency key."""
        keyed = []
        for request in prepare(self._connection, requests, progress):
            request["group"] = self.group
            identity = _identity(request)
            # Asking twice for the same job means two jobs, as in repeated trials.
            with self._counting:
                self._times_submitted[identity] += 1
                keyed.append((request, f"{identity}-{self._times_submitted[identity]}"))
        return keyed

    def _submit(self, request: dict[str, Any], key: str) -> Job:
        if self._has_left.is_set():
            raise BatonError(f"This driver has left the group {self.group}.")
        accepted = post_job(self._connection, request, key)
        self._job_ids.add(accepted["job_id"])
        job = Job(self._connection, accepted["job_id"], self._end_stands)
        if accepted["state"] in ("CANCELLED", "FAILED"):
            status = job.status()
            if _was_orphaned(status) or status["error_code"] == "no_workers_left":
                with ignoring_status(409):
                    job.retry()
        return job

    def _renew(self, _is_retry: bool = False) -> Any:
        body = json.dumps({"discard_results": self._discard_results}).encode()
        with self._renewing:
            return None if self._has_left.is_set() else self._connection.call_once("PUT", self._lease_path, body=body)

    def _keep_lease(self, interval: float) -> None:
        while not self._has_left.wait(interval):
            # A renewal that fails is made up for by the next.
            with suppress(BatonError):
                self._renew()

    def _end_stands(self, job: JobStatus) -> bool:
        """A lease also lapses under a living driver, as when its laptop sleeps. What that cancelled is queued again."""
        if self._has_left.is_set() or not (_was_orphaned(job) or job["error_code"] == "dependency_failed"):
            return True
        with self._reviving:
            self._revive_orphans()
        now = Job(self._connection, job["job_id"]).status()
        return now["state"] == job["state"] and not _was_orphaned(now)

    def _revive_orphans(self) -> None:
        self._connection.retrying(self._renew, patient=True)
        for job in reversed(list_jobs(self._connection, {"group": self.group, "state": "CANCELLED"})):
            if _was_orphaned(job) and job["job_id"] in self._job_ids and not self._has_left.is_set():
                with ignoring_status(409):
                    Job(self._connection, job["job_id"]).retry()
