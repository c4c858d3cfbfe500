from __future__ import annotations

import io
import os
import time
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any, cast

from ._connection import Connection, segment
from ._download import download, refuse_to_overwrite, staged
from ._errors import JobError
from ._file_fetch import FileFetch
from ._job_table import job_table, live_html
from ._logs import read_log
from ._progress import ProgressOption
from ._types import JobStatus, ListedCheckpoint, LogLine, OutputFile, StrPath
from ._unpacking import is_misread
from ._waiting import poll_until

_ENDED = ("COMPLETED", "FAILED", "CANCELLED")
_CATCH_UP_SECONDS = 20
_ASK_AGAIN_SECONDS = 0.2
_FILES_PER_PAGE = 10_000


def _globs(given: str | Iterable[str] | None) -> list[str] | None:
    if given is None:
        return None
    globs = [given] if isinstance(given, str) else list(given)
    # The server would take these for no filter, and send everything.
    if not globs or not all(globs):
        raise ValueError("Give at least one glob, and no empty one. None stands for all files.")
    return globs


def _resolved(destination: StrPath) -> str:
    return os.path.realpath(os.path.expanduser(destination))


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
            return job["state"] in _ENDED and self._end_stands(job)

        ended = poll_until(self._connection, self._path, is_final, what=f"job {self.id}", timeout=timeout)
        return cast(JobStatus, ended)

    def result(self, timeout: float | None = None) -> Any:
        """The value in the job's result.json, or None if it wrote none. Raises JobError unless the job completes."""
        job = self.wait(timeout)
        if job["state"] != "COMPLETED":
            raise JobError(job)
        return job["result"]

    def logs(
        self, *, follow: bool = True, tail: int | None = None, node: int | None = None
    ) -> Generator[LogLine, None, None]:
        """Its log, until the job ends or, without `follow`, so far. `node` keeps the lines of one rank."""
        return read_log(self._connection, self._path, follow, tail, node)

    def metrics(self) -> dict[str, list[tuple[float, float]]]:
        """By name, the thinned (step, value) series of the numbers that it printed. Complete once the job has ended."""
        query = {"wait": _CATCH_UP_SECONDS}
        while True:
            answer = self._connection.call("GET", f"{self._path}/metrics", query=query, server_wait=_CATCH_UP_SECONDS)
            if not answer["unread_lines"] or self.status()["state"] not in _ENDED:
                break
            time.sleep(_ASK_AGAIN_SECONDS)
        return {name: [(step, value) for step, value in points] for name, points in answer["metrics"].items()}

    def files(
        self, glob: str | Iterable[str] | None = None, *, checkpoint: str | None = None, strays: bool = False
    ) -> list[OutputFile]:
        """The files of its latest checkpoint, or those that match a glob, sorted by path."""
        query = {"glob": _globs(glob), "checkpoint": checkpoint, "strays": strays or None, "limit": _FILES_PER_PAGE}
        files: list[OutputFile] = []
        while True:
            page = self._connection.call("GET", f"{self._path}/files", query=query)
            files += page["files"]
            if not page["next_cursor"]:
                return files
            query["cursor"] = page["next_cursor"]

    def read_file(
        self, path: str, *, checkpoint: str | None = None, strays: bool = False, progress: ProgressOption = None
    ) -> bytes:
        """One file of its output, in memory."""
        content = io.BytesIO()
        self._fetch(path, checkpoint, strays).write_to(content, progress)
        return content.getvalue()

    def download_file(
        self,
        path: str,
        destination: StrPath = ".",
        *,
        checkpoint: str | None = None,
        strays: bool = False,
        overwrite: bool = False,
        progress: ProgressOption = None,
    ) -> Path:
        """Saves one file of its output as `destination`, or in that folder. Gives the saved file's path."""
        fetch = self._fetch(path, checkpoint, strays)
        target, name = _resolved(destination), path.rpartition("/")[2]
        if os.path.isdir(target) or os.fspath(destination).endswith(("/", os.sep)):
            if is_misread(name):
                raise ValueError(f"{name!r} is no name for a file here. Give a destination with another.")
            target = os.path.join(target, name)
        if not overwrite:
            refuse_to_overwrite(target)
        with staged(target) as partial, open(partial, "xb") as file:
            fetch.write_to(file, progress)
        return Path(target)

    def download(
        self,
        destination: StrPath,
        *,
        only: str | Iterable[str] | None = None,
        checkpoint: str | None = None,
        strays: bool = False,
        overwrite: bool = False,
        progress: ProgressOption = None,
    ) -> Path:
        """Unpacks the latest checkpoint into a folder, or saves it as the .tar.gz or .zip that `destination` names.

        `only` takes globs. `strays` gives the models that the script saved outside its output folder.
        """
        query = {"glob": _globs(only), "checkpoint": checkpoint, "strays": strays or None}
        target = _resolved(destination)
        download(self._connection, f"{self._path}/artifact", query, target, overwrite, progress)
        return Path(target)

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

    def _repr_html_(self) -> str:
        return live_html(lambda deadline: job_table([self._glance(deadline)], 1))

    def _glance(self, deadline: float) -> JobStatus:
        return cast(JobStatus, self._connection.call_once("GET", self._path, deadline=deadline))

    def _fetch(self, path: str, checkpoint: str | None, strays: bool) -> FileFetch:
        return FileFetch(self._connection, self._path, path, {"checkpoint": checkpoint, "strays": strays or None})
