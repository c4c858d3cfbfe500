"""Notices when a group's jobs end, with one thread and one connection however many there are."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._connection import Connection, log
from .._errors import ApiError
from .._group import group_path
from .._types import JobStatus
from ._crew import Crew
from ._future import Future

_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
# Reading all the jobs takes at most about this part of the time.
_FULL_LOOK_SHARE = 0.1
# The counts can stay the same while jobs change, as when one is retried and another fails.
_FULL_LOOK_EVERY_SECONDS = 30
_PAGE_SIZE = 500
_QUEUED_TO_PASS = 3


def call_patiently(connection: Connection, method: str, path: str, **options: Any) -> Any:
    """Outlasts any outage. Takes the options of `Connection.open`."""
    return connection.retrying(lambda _: connection.call_once(method, path, **options), patient=True)


class Watcher:
    """Polls the group's counts, and reads jobs only when those have changed."""

    def __init__(self, connection: Connection, group: str, on_end: Callable[[Future[Any], JobStatus], None]) -> None:
        self._connection = connection
        self._group = group
        self._on_end = on_end
        # Oldest first.
        self._watched: dict[str, Future[Any]] = {}
        self._has_new_jobs = False
        self._is_polling = False
        self._last_warning = ""
        self._lock = threading.Lock()
        self._poller = Crew("baton-watch", 1)

    def add(self, future: Future[Any]) -> None:
        with self._lock:
            self._watched[future.job.id] = future
            self._has_new_jobs = True
            was_polling, self._is_polling = self._is_polling, True
        if not was_polling:
            self._poller.run(self._poll)

    def forget(self, future: Future[Any]) -> bool:
        """Whether it was being watched."""
        with self._lock:
            return self._watched.pop(future.job.id, None) is not None

    def look_at_likely(self) -> None:
        """Reads the running jobs, those that were running, and the oldest of the rest."""
        running = set()
        for job in self._listed(state="RUNNING"):
            running.add(job["job_id"])
            self._note(job)
        queued = 0
        for future in self._futures():
            if future.job.id not in running and (future.running() or queued < _QUEUED_TO_PASS):
                self._look_at(future)
                queued += future._job_state == "QUEUED"

    def _poll(self) -> None:
        counts, pause, is_stale, last_full_look, next_full_look = None, _SHORTEST_PAUSE, True, 0.0, 0.0
        while True:
            time.sleep(pause)
            with self._lock:
                self._is_polling = bool(self._watched)
                if not self._is_polling:
                    return
                has_new_jobs, self._has_new_jobs = self._has_new_jobs, False
            try:
                before, counts = counts, self._counts()
                has_changed = has_new_jobs or counts != before
                started = time.monotonic()
                is_stale = is_stale or has_changed or started > last_full_look + _FULL_LOOK_EVERY_SECONDS
                if is_stale and started >= next_full_look:
                    self._look_at_all()
                    is_stale, last_full_look = False, time.monotonic()
                    # An outage makes a look long without making it costly.
                    wait = min((last_full_look - started) / _FULL_LOOK_SHARE, _FULL_LOOK_EVERY_SECONDS)
                    next_full_look = started + wait
                elif has_changed:
                    self.look_at_likely()
                pause = _SHORTEST_PAUSE * 2 if has_changed else min(pause * 1.3, _LONGEST_PAUSE)
            except Exception as error:
                self._give_up_or_warn(error)
                counts, pause = None, _LONGEST_PAUSE

    def _give_up_or_warn(self, error: Exception) -> None:
        # A proxy may answer anything while the control plane behind it restarts.
        if isinstance(error, ApiError) and (error.status >= 500 or error.code == "unexpected_answer"):
            if str(error) != self._last_warning:
                log.warning("Cannot read the jobs of %s, and will keep trying: %s", self._group, error)
            self._last_warning = str(error)
            return
        for future in self._futures():
            future._settle((None, error))

    def _futures(self) -> list[Future[Any]]:
        with self._lock:
            return list(self._watched.values())

    def _get(self, path: str, **query: object) -> Any:
        return call_patiently(self._connection, "GET", path, query=query)

    def _counts(self) -> object:
        try:
            return self._get(group_path(self._group))["counts"]
        except ApiError as error:
            if error.code != "group_not_found":
                raise
        # All its jobs have been purged.
        return {}

    def _listed(self, state: str | None = None) -> Iterator[JobStatus]:
        cursor = None
        while True:
            page = self._get("/jobs", group=self._group, state=state, limit=_PAGE_SIZE, cursor=cursor)
            yield from page["jobs"]
            cursor = page["next_cursor"]
            if not cursor:
                return

    def _look_at_all(self) -> None:
        unseen = {future.job.id: future for future in self._futures()}
        # Newest first, so the older jobs of a group that is used again are not read.
        for job in self._listed():
            unseen.pop(job["job_id"], None)
            self._note(job)
            if not unseen:
                return
        for future in unseen.values():
            self._look_at(future)

    def _look_at(self, future: Future[Any]) -> None:
        try:
            self._note(self._get(f"/jobs/{future.job.id}"))
        except ApiError as error:
            if error.code != "job_not_found":
                raise
            future._settle((None, error))

    def _note(self, job: JobStatus) -> None:
        future = self._watched.get(job["job_id"])
        if future is None:
            return
        future._job_state = job["state"]
        if job["state"] in ("COMPLETED", "FAILED", "CANCELLED") and self.forget(future):
            self._on_end(future, job)
