from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import IO, Any

from ._connection import Connection, segment
from ._errors import BatonError, Unreachable
from ._progress import ProgressOption, counted
from ._unpacking import leaves_folder


class FileFetch:
    """One file of a job's output. After a break it goes on from the next byte, unless the file has changed."""

    def __init__(self, connection: Connection, job_path: str, path: str, query: Mapping[str, Any]) -> None:
        self._name = path.removeprefix("./")
        if leaves_folder(self._name):
            raise ValueError(f"{path!r} is not the path of a file within the job's output folder.")
        self._connection = connection
        self._path = f"{job_path}/files/{'/'.join(map(segment, self._name.split('/')))}"
        self._query = query
        self._etag = ""
        self._total: int | None = None
        self._digest = hashlib.sha256()

    def write_to(self, sink: IO[bytes], progress: ProgressOption) -> None:
        furthest = 0

        def attempt(_is_retry: bool) -> bool:
            nonlocal furthest
            try:
                self._read_rest(sink, progress)
            except Unreachable:
                # A try that got further starts the time allowed for retries anew.
                if sink.tell() <= furthest:
                    raise
                furthest = sink.tell()
                return False
            return True

        while not self._connection.retrying(attempt):
            pass
        # The server cannot verify a part of a large file.
        if self._digest.hexdigest() not in self._etag:
            raise BatonError(f"{self._name!r} is damaged: it does not have the SHA-256 that its checkpoint names.")

    def _read_rest(self, sink: IO[bytes], progress: ProgressOption) -> None:
        headers = {"range": f"bytes={sink.tell()}-", "if-range": self._etag} if sink.tell() else None
        with self._connection.open("GET", self._path, query=self._query, headers=headers) as response:
            if response.status_code != 206:
                sink.seek(0)
                sink.truncate()
                self._digest = hashlib.sha256()
                self._etag = response.headers.get("etag", "")
                self._total = int(response.headers.get("content-length", 0)) or None
            for chunk in counted(response.iter_bytes(), "downloading", self._total, progress, done=sink.tell()):
                sink.write(chunk)
                self._digest.update(chunk)
