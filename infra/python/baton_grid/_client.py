from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ._connection import Connection, segment
from ._driver import Driver
from ._group import Group
from ._job import Job
from ._listing import list_jobs
from ._lists import JobList, StatusList
from ._progress import ProgressOption
from ._project.listing import list_project
from ._request import JobRequest, requests_for
from ._submitting import post_batch, post_job, prepare
from ._types import JobState, JobStatus, StrPath
from ._upload import upload_input, upload_project

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .executor import Executor


class Baton:
    """A client of Baton's API, which threads may share. `url` and `token` default to BATON_URL and BATON_TOKEN.

    While Baton is away, a call is repeated for `retry_seconds`; waits and followed logs never give up. Until Baton has
    answered once, the URL may be wrong, so every call gives up after `first_contact_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float = 300,
        first_contact_seconds: float = 10,
    ) -> None:
        self._connection = Connection(url, token, retry_seconds, first_contact_seconds)

    @property
    def url(self) -> str:
        return self._connection.url

    def submit(
        self, *, idempotency_key: str | None = None, progress: ProgressOption = None, **request: Unpack[JobRequest]
    ) -> Job:
        """Takes any request field, and `project`: a folder to send. A repeated key gives the first job again."""
        (prepared,) = prepare(self._connection, [request], progress)
        return self.job(post_job(self._connection, prepared, idempotency_key)["job_id"])

    def submit_all(
        self, requests: Iterable[JobRequest], *, idempotency_key: str | None = None, progress: ProgressOption = None
    ) -> list[Job]:
        """All or none. `depends_on` may hold the position of an earlier request."""
        job_ids = post_batch(self._connection, prepare(self._connection, requests, progress), idempotency_key)
        return JobList(map(self.job, job_ids))

    def map(
        self,
        configs: Iterable[Mapping[str, Any]],
        *,
        idempotency_key: str | None = None,
        progress: ProgressOption = None,
        **request: Unpack[JobRequest],
    ) -> list[Job]:
        """One job for each config, which its script finds in TRAINING_CONFIG. All or none."""
        return self.submit_all(requests_for(request, configs), idempotency_key=idempotency_key, progress=progress)

    def job(self, job_id: str) -> Job:
        """The handle of an existing job."""
        return Job(self._connection, job_id)

    def jobs(
        self,
        *,
        state: JobState | None = None,
        group: str | None = None,
        owner: str | None = None,
        search: str | None = None,
        id_prefix: str | None = None,
        limit: int | None = None,
    ) -> list[JobStatus]:
        """The statuses of jobs, newest first. All of them, without `limit`."""
        filters = {"state": state, "group": group, "owner": owner, "q": search, "id_prefix": id_prefix}
        return StatusList(list_jobs(self._connection, filters, limit))

    def group(self, name: str, *, owner: str | None = None) -> Group:
        """Each user has their own group of a name. An admin reaches another's with `owner`."""
        return Group(self._connection, name, owner)

    def driver(self, group: str | None = None, *, discard_results: bool = False) -> Driver:
        """Takes a group's lease, and keeps it until `leave` or the end of this process.

        Name the group to find the same jobs after a restart. With `discard_results`, its jobs are purged if no driver
        comes back for them.
        """
        return Driver(self._connection, group, discard_results)

    def executor(self, **options: Any) -> Executor:
        """A `concurrent.futures.Executor` that runs each call as a job. See `baton_grid.executor.Executor`."""
        from .executor import Executor

        return Executor(self, **options)

    def upload_project(self, folder: StrPath, *, progress: ProgressOption = None) -> str:
        """Sends a folder without its ignored files, unless Baton has it already. Gives the `code_ref`."""
        return upload_project(self._connection, list_project(os.fspath(folder)), progress)

    def upload_input(self, path: StrPath, *, progress: ProgressOption = None) -> str:
        """Sends a file or a whole folder, unless Baton has it already. Gives a `dataset_ref` or `base_model_ref`."""
        return upload_input(self._connection, os.path.expanduser(path), progress)

    def workers(self) -> list[dict[str, Any]]:
        """The live workers, as `GET /workers` gives them."""
        return list(self._connection.call("GET", "/workers")["workers"])

    def command_worker(self, worker_id: str, command: Literal["drain", "pause", "cordon", "resume"]) -> None:
        path = f"/workers/{segment(worker_id)}/{segment(command)}"
        self._connection.call("POST", path, already_done=404 if command == "drain" else None)

    def pools(self) -> list[dict[str, Any]]:
        """The pools that start machines on demand, in the order in which they are tried."""
        return list(self._connection.call("GET", "/pools")["pools"])

    def close(self) -> None:
        """Closes its connections. A later call opens a new one."""
        self._connection.close()

    def __enter__(self) -> Baton:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Baton at {self.url}>"
