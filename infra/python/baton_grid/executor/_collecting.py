"""Turns an ended job into its future's value or exception."""

from __future__ import annotations

import io
import pickle
import re
import tempfile
from typing import IO, Any

from .._connection import Connection
from .._errors import ApiError, JobError
from .._types import JobStatus
from ._errors import CallError, DependencyFailed, RemoteError, RemoteTraceback, UntrustedResult, job_label
from ._future import Future, Outcome
from ._parcel import sent_classes
from .worker.failure import unpack
from .worker.outputs import FAILURE_FILE, RESULT_FILE

_LARGEST_IN_MEMORY = 16 * 2**20


class _ResultUnpickler(pickle.Unpickler):
    """cloudpickle would replace the methods of a class that comes back with copies, whose globals are stale."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle.") and name == "_class_setstate":
            return lambda kind, state: kind if kind in sent_classes else found(kind, state)
        return found


def _download(connection: Connection, job: JobStatus, name: str, into: IO[bytes]) -> bool:
    """Whether the job has that file."""

    def attempt(_is_retry: bool) -> None:
        into.seek(0)
        into.truncate()
        # By its id, since a retry on a guest could replace the checkpoint that was found trustworthy.
        query = {"checkpoint": job["checkpoint_key"]}
        with connection.open("GET", f"/jobs/{job['job_id']}/files/{name}", query=query) as response:
            for chunk in response.iter_bytes():
                into.write(chunk)
        into.seek(0)

    if not job["checkpoint"] or job["checkpoint"]["epoch"] != job["epoch"]:
        return False
    try:
        connection.retrying(attempt, patient=True)
    except ApiError as error:
        if error.code in ("file_not_found", "checkpoint_not_found"):
            return False
        raise
    return True


def _value(connection: Connection, job: JobStatus) -> Any:
    with tempfile.SpooledTemporaryFile(_LARGEST_IN_MEMORY) as file:
        if not _download(connection, job, RESULT_FILE, file):
            raise CallError(
                job,
                f"Job {job_label(job)} completed without a value: the function exited instead of returning, "
                f"or checkpoint_exclude left {RESULT_FILE} out.",
            )
        try:
            return _ResultUnpickler(file).load()
        except Exception as error:
            raise pickle.UnpicklingError(
                f"The result of job {job_label(job)} cannot be loaded here: {type(error).__name__}: {error}"
            ) from error


def _exception(connection: Connection, job: JobStatus) -> BaseException:
    file = io.BytesIO()
    if job["error_code"] != "script_failed" or not _download(connection, job, FAILURE_FILE, file):
        return JobError(job)
    failure = pickle.load(file)
    error = unpack(failure, lambda pickled: _ResultUnpickler(io.BytesIO(pickled)).load())
    if error is None:
        error = RemoteError(job, f"Job {job_label(job)} raised {failure['summary']}")
    error.__cause__ = RemoteTraceback(f"in job {job_label(job)} on {job['worker_id']}\n{failure['traceback'].rstrip()}")
    return error


def _met_a_guest(job: JobStatus) -> bool:
    return job["guest_data"] or any(attempt["guest"] for attempt in job["attempts"])


def _refusal(job: JobStatus) -> UntrustedResult:
    what = "result" if job["state"] == "COMPLETED" else "exception"
    # A guest wrote this too, and it is about to be printed on a terminal.
    error = "".join(each if each.isprintable() or each == "\n" else " " for each in job["error"] or "")
    return UntrustedResult(
        job,
        f"Job {job_label(job)} ran on a guest or loaded a guest's data, so its {what} was not unpickled: that would "
        "run what the guest sent. To allow it, make the executor with trust_guests=True. "
        + (f"The job failed: {error}" if error else "future.job.result() gives its plain values, and is safe."),
    )


def _fetch(connection: Connection, job: JobStatus) -> Outcome:
    try:
        return (_value(connection, job), None) if job["state"] == "COMPLETED" else (None, _exception(connection, job))
    except (Exception, SystemExit) as error:
        return None, error


def _needed(future: Future[Any], job_id: str) -> Future[Any] | None:
    waiting, seen = list(future._needs), set()
    while waiting:
        each = waiting.pop()
        if each.job.id == job_id:
            return each
        if each not in seen:
            seen.add(each)
            waiting += each._needs
    return None


def _fail_with_dependency(future: Future[Any], job: JobStatus) -> None:
    # The job's error names the first failure, however many dependencies lie between.
    named = re.match(r"dependency (\w+) ", job["error"] or "")
    origin = _needed(future, named[1]) if named else None

    def fail(_origin: object = None) -> None:
        cause = None if origin is None or origin.cancelled() else origin.exception()
        why = (
            f"dependency {origin.job.id} failed: {type(cause).__name__}: {cause}" if origin and cause else job["error"]
        )
        error = DependencyFailed(job, f"Job {job_label(job)} did not run, since {why}")
        error.__cause__ = cause
        future._settle((None, error))

    if origin:
        origin.add_done_callback(fail)
    else:
        fail()


def collect(connection: Connection, future: Future[Any], job: JobStatus, trust_guests: bool) -> None:
    if future.done():
        return
    if job["state"] == "CANCELLED":
        future.cancel()
    elif job["error_code"] == "dependency_failed":
        _fail_with_dependency(future, job)
    elif _met_a_guest(job) and not trust_guests:
        future._settle((None, _refusal(job)))
    elif job["state"] == "COMPLETED" and future._is_argument:
        future._settle_lazily(lambda: _fetch(connection, job))
    else:
        future._settle(_fetch(connection, job))
