from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from typing import Any, Optional, TypeVar

from .._job import Job

T = TypeVar("T")

# A call's value, or else its exception.
Outcome = tuple[Any, Optional[BaseException]]


class _Deferred:
    """A value that stays in Baton until someone asks for it."""

    def __init__(self, fetch: Callable[[], Outcome]) -> None:
        self._fetch = fetch
        self._fetching = threading.Lock()
        self._outcome: Outcome | None = None

    def outcome(self) -> Outcome:
        with self._fetching:
            self._outcome = self._outcome or self._fetch()
            return self._outcome


class Future(concurrent.futures.Future[T]):
    """The future of one call. `job` is its job's handle. Unlike other futures it can be cancelled while it runs."""

    __module__ = "baton_grid.executor"

    def __init__(self, job: Job, needs: list[Future[Any]], may_meet_guests: bool) -> None:
        super().__init__()
        self.job = job
        # The futures among its arguments.
        self._needs = needs
        self._may_meet_guests = may_meet_guests
        self._is_argument = False
        # For the base class it is pending until it is done, since that would refuse to cancel a running future.
        self._job_state = "QUEUED"
        self.add_done_callback(Future._tell_waiters_of_cancel)

    def running(self) -> bool:
        """Whether its job had started when the executor last looked."""
        return self._job_state not in ("QUEUED", "PENDING_REVIEW") and not self.done()

    def result(self, timeout: float | None = None) -> T:
        value = super().result(timeout)
        if isinstance(value, _Deferred):
            value, error = value.outcome()
            if error is not None:
                raise error
        return value

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        if error is None and isinstance(value := super().result(), _Deferred):
            return value.outcome()[1]
        return error

    def __repr__(self) -> str:
        state = (
            "cancelled" if self.cancelled() else "done" if self.done() else "running" if self.running() else "queued"
        )
        return f"<Future of job {self.job.id}: {state}>"

    def _settle(self, outcome: Outcome) -> None:
        value, error = outcome
        # It may have been cancelled meanwhile.
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            if error is None:
                self._needs = []
                self.set_result(value)
            else:
                self.set_exception(error)

    def _settle_lazily(self, fetch: Callable[[], Outcome]) -> None:
        self._settle((_Deferred(fetch), None))

    def _tell_waiters_of_cancel(self: concurrent.futures.Future[T]) -> None:
        if self.cancelled():
            self.set_running_or_notify_cancel()
