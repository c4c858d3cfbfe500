from __future__ import annotations

import atexit
import concurrent.futures
import functools
import os
import sys
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from .._connection import log
from .._project.listing import list_project
from .._request import wire_request
from .._submitting import post_batch, post_job
from .._types import JobStatus
from ._batching import Call, batches
from ._cancelling import Canceller
from ._collecting import collect
from ._crew import Crew
from ._describing import describe, function_name, new_group
from ._future import Future
from ._parcel import Parcel, pack
from ._shipping import CALL_FOLDER, Shipping
from ._watching import Watcher

if TYPE_CHECKING:
    from .._client import Baton

T = TypeVar("T")

# What a call may put into its request. The function of a `map` gets less, since every request would repeat it.
_INLINE_BYTES = 512 * 1024
_SHARED_INLINE_BYTES = 16 * 1024

_NOT_OPTIONS = {
    "training_script": "the function is the job's script",
    "command": "the function is the job's script",
    "max_workers": "calls run on all the workers that are free, within your limits",
    "mp_context": "every call has a process of its own",
    "max_tasks_per_child": "every call has a process of its own",
}


class Executor(concurrent.futures.Executor):
    """Runs each call as a job. `request` takes any request field, and `project`: a folder to send.

    A result or an exception is a pickle, and loading it runs what the worker sent. So it is refused where a guest may
    have written it, unless `trust_guests` is set. `initializer(*initargs)` runs in each job, before its call.
    """

    __module__ = "baton_grid.executor"

    def __init__(
        self,
        baton: Baton,
        *,
        trust_guests: bool = False,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        **request: Any,
    ) -> None:
        for option, reason in _NOT_OPTIONS.items():
            if request.get(option) is not None:
                raise TypeError(f"An executor takes no {option}: {reason}.")
        if not isinstance(trust_guests, bool):
            raise TypeError(f"trust_guests must be True or False, not {trust_guests!r}.")
        fields = wire_request(request)
        if "project" in fields and "code_ref" in fields:
            raise ValueError("Give either project or code_ref, not both.")
        project = None
        if "project" in fields:
            output_dir = fields.get("output_dir", "." if fields.get("auto_resume") else "output")
            project = list_project(fields.pop("project"), output_dir)
            fields.setdefault("unsent_paths", project.unsent_paths())
        # Where the job's whole folder is its output, the call would be stored with every result.
        excluded = fields.setdefault("checkpoint_exclude", [])
        if isinstance(excluded, list):
            excluded.append(f"/{CALL_FOLDER}")
        self.group: str = fields.setdefault("group", new_group())
        self._baton = baton
        self._connection = baton._connection
        self._fields = fields
        self._trust_guests = trust_guests
        self._initializing = {"initializer": initializer, "initargs": tuple(initargs)}
        self._shipping = Shipping(self._connection, project, "code_ref" in fields)
        self._watcher = Watcher(self._connection, self.group, self._on_end)
        self._collectors = Crew("baton-collect", 4)
        self._canceller = Canceller(self._connection, self.group)
        self._submitted = 0
        # A dictionary for its order.
        self._unfinished: dict[Future[Any], None] = {}
        self._changed = threading.Condition()
        self._is_shut_down = False
        self._is_abandoned = False
        _executors[self] = os.getpid()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Returns once Baton has stored the job. A future among the arguments, at any depth, stands for its value."""
        self._require_open(fn)
        parcel = self._pack({**self._initializing, "function": fn, "args": args, "kwargs": kwargs})
        return self._send([self._call([parcel], describe(fn, args, kwargs))])[0]

    def map(  # type: ignore[override, unused-ignore]
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[T]:
        """Submits all the calls, `chunksize` to a job, and yields their results in order.

        If one raises, the time is up or the iterator is closed, the jobs that have not ended are cancelled.
        """
        self._require_open(fn)
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1.")
        deadline = None if timeout is None else time.monotonic() + timeout
        function = self._pack({**self._initializing, "function": fn}, _SHARED_INLINE_BYTES)
        calls: list[Call] = []
        arguments = zip(*iterables)
        while chunk := list(islice(arguments, chunksize)):
            if chunksize == 1:
                parcel, shown = self._pack({"args": chunk[0], "kwargs": {}}), describe(fn, chunk[0], {})
            else:
                parcel, shown = self._pack({"chunk": chunk}), {"name": f"{function_name(fn)} chunk={len(calls)}"}
            calls.append(self._call([function, parcel], shown))
        return _in_order(self._send(calls), deadline, chunksize > 1)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """`cancel_futures` cancels the jobs that have not started. Ctrl-C during the wait cancels all."""
        self._is_shut_down = True
        try:
            if cancel_futures and self._unfinished:
                self._watcher.look_at_likely()
                _cancel([future for future in self._futures() if not future.running()])
            if wait:
                with self._changed:
                    while self._unfinished:
                        # With a limit, since a Ctrl-C that comes just before a wait is seen only when that ends.
                        self._changed.wait(1)
                self._collectors.join()
                self._finish_cancelling()
        except BaseException:
            self._abandon()
            raise

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.shutdown()
        else:
            self._abandon()

    def __repr__(self) -> str:
        return f"<Executor of group {self.group!r}: {len(self._unfinished)} unfinished>"

    def _require_open(self, function: object) -> None:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if not callable(function):
            raise TypeError(f"The first argument must be a function, not a {type(function).__name__}.")

    def _pack(self, parts: dict[str, Any], inline_bytes: int = _INLINE_BYTES) -> Parcel:
        return pack(parts, trust_guests=self._trust_guests, inline_bytes=inline_bytes)

    def _call(self, parcels: list[Parcel], shown: dict[str, str]) -> Call:
        needs = list(dict.fromkeys(future for parcel in parcels for future in parcel.needs))
        request = {**shown, **self._fields, **self._shipping.fields_for(parcels)}
        if needs:
            request["depends_on"] = [*request.get("depends_on", []), *(future.job.id for future in needs)]
        for future in needs:
            future._is_argument = True
        return Call(request, needs)

    def _send(self, calls: list[Call]) -> list[Future[Any]]:
        futures: list[Future[Any]] = []
        try:
            for batch in batches(calls):
                self._send_batch(batch, futures)
        except BaseException:
            _cancel(futures)
            raise
        if self._is_abandoned:
            _cancel(futures)
        return futures

    def _send_batch(self, calls: list[Call], futures: list[Future[Any]]) -> None:
        post = functools.partial(self._post, [call.request for call in calls], str(uuid.uuid4()))
        with self._changed:
            self._submitted += len(calls)
        try:
            for call, job_id in zip(calls, post()):
                futures.append(self._track(job_id, call.needs))
        except (KeyboardInterrupt, SystemExit):
            # Baton may have taken the jobs all the same. Asking again under the same key gives their ids.
            self._canceller.cancel_once_known(post)
            raise
        except Exception:
            with self._changed:
                self._submitted -= len(calls)
            raise

    def _post(self, requests: list[dict[str, Any]], key: str) -> list[str]:
        if len(requests) == 1:
            return [post_job(self._connection, requests[0], key)["job_id"]]
        return post_batch(self._connection, requests, key)

    def _track(self, job_id: str, needs: list[Future[Any]]) -> Future[Any]:
        fields = self._fields
        reads_other_jobs = "job" in (fields.get("dataset_type"), fields.get("base_model_type"))
        may_meet_guests = (
            reads_other_jobs
            or any(fields.get(name) for name in ("allow_guests", "depends_on", "resume_from"))
            or any(future._may_meet_guests for future in needs)
        )
        future: Future[Any] = Future(self._baton.job(job_id), needs, may_meet_guests)
        future.add_done_callback(lambda _: self._on_done(future))
        with self._changed:
            self._unfinished[future] = None
        self._watcher.add(future)
        return future

    def _on_end(self, future: Future[Any], job: JobStatus) -> None:
        self._collectors.run(lambda: collect(self._connection, future, job, self._trust_guests))

    def _on_done(self, future: Future[Any]) -> None:
        if self._watcher.forget(future) and future.cancelled():
            self._canceller.cancel(future.job.id)
        with self._changed:
            self._unfinished.pop(future, None)
            self._changed.notify_all()

    def _futures(self) -> list[Future[Any]]:
        with self._changed:
            return list(self._unfinished)

    def _abandon(self) -> None:
        self._is_shut_down = self._is_abandoned = True
        _cancel(self._futures())
        self._canceller.hurry(self._submitted)
        self._finish_cancelling()

    def _finish_cancelling(self) -> None:
        has_finished = False
        try:
            has_finished = self._canceller.wait()
        finally:
            if not has_finished:
                # So that the program's exit does not wait a second time.
                _executors.pop(self, None)
                log.warning("Some jobs of the group %s have not been cancelled yet, and may go on.", self.group)


def _cancel(futures: list[Future[Any]]) -> None:
    # Newest first, or the slot of a cancelled job would start the next one.
    for future in reversed(futures):
        future.cancel()


def _in_order(futures: list[Future[Any]], deadline: float | None, is_chunked: bool) -> Iterator[Any]:
    # Reversed, so that a result that has been yielded can be let go.
    futures.reverse()
    try:
        while futures:
            value = futures[-1].result(None if deadline is None else deadline - time.monotonic())
            futures.pop()
            yield from value if is_chunked else [value]
    finally:
        _cancel(futures[::-1])


# With the id of the process that made each, since a forked child must leave its parent's jobs alone.
_executors: weakref.WeakKeyDictionary[Executor, int] = weakref.WeakKeyDictionary()


@atexit.register
def _finish_at_exit() -> None:
    """Waits as other executors do, unless the program is ending on an exception or Ctrl-C."""
    own = [executor for executor, pid in list(_executors.items()) if pid == os.getpid()]
    has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    try:
        for executor in [] if has_failed else own:
            if executor._unfinished:
                log.warning("Waiting for the jobs of the group %s. Ctrl-C cancels them.", executor.group)
            executor.shutdown()
    finally:
        for executor in own:
            if executor in _executors:
                executor._abandon()
