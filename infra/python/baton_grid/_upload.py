from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator

from ._connection import Connection, log
from ._errors import ApiError
from ._packing import Entry, changed_meanwhile, exactly, file_chunks, gzipped, tar_chunks
from ._progress import ProgressOption, counted
from ._project.listing import Project

# The server may still be writing to the store when the last byte has left.
_STORING_SECONDS = 120


def upload_blob(
    connection: Connection,
    filename: str,
    read: Callable[[], Iterable[bytes]],
    progress: ProgressOption,
    size: int | None = None,
) -> str:
    """`read` gives the same bytes each time, so that nothing needs a copy on disk."""
    digest, total = hashlib.sha256(), 0
    for chunk in counted(read(), "packing" if size is None else "hashing", size, progress):
        digest.update(chunk)
        total += len(chunk)
    path = f"/blobs/{digest.hexdigest()}"
    query = {"filename": os.fsencode(filename).decode(errors="replace")}

    def is_there() -> bool:
        try:
            connection.call_once("HEAD", path, query=query)
        except ApiError as error:
            if error.status == 404:
                return False
            # The answer to a HEAD cannot say why it refuses. The answer to an empty PUT can.
            connection.call_once("PUT", path, query=query)
            raise
        return True

    def send(_is_retry: bool) -> None:
        if is_there():
            return
        body = counted(exactly(total, read(), filename), "uploading", total, progress)
        headers = {"content-type": "application/octet-stream", "content-length": str(total)}
        try:
            connection.call_once("PUT", path, query=query, body=body, headers=headers, server_wait=_STORING_SECONDS)
        except ApiError as error:
            if error.code == "hash_mismatch":
                raise changed_meanwhile(filename) from error
            raise

    connection.retrying(send)
    return f"sha256:{digest.hexdigest()}"


def upload_project(connection: Connection, project: Project, progress: ProgressOption) -> str:
    for path, reason in project.unexpected.items():
        log.warning("Not sending %r: %s.", path, reason)

    def read() -> Iterator[bytes]:
        return gzipped(tar_chunks(project.root, project.entries, follow_links=False))

    return upload_blob(connection, "project.tar.gz", read, progress)


def _everything_in(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[Entry]:
    """Links are followed: a model in the Hugging Face cache is a folder of nothing else."""
    real = os.path.realpath(folder)
    if real in above:
        raise ValueError(f"{folder} is a link to a folder that holds it.")
    for name in sorted(set(os.listdir(folder)) - {".git"}):
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            yield Entry(prefix + name)
            yield from _everything_in(path, f"{prefix}{name}/", (*above, real))
        elif os.path.isfile(path):
            yield Entry(prefix + name)
        elif not os.path.exists(path):
            raise FileNotFoundError(f"{path} is a link that leads nowhere.")


def upload_input(connection: Connection, path: str, progress: ProgressOption) -> str:
    filename = os.path.basename(os.path.abspath(path))
    if os.path.isfile(path):
        return upload_blob(connection, filename, lambda: file_chunks(path), progress, os.path.getsize(path))
    if not os.path.isdir(path):
        raise FileNotFoundError(f"{path} is not a file or a folder.")
    entries = list(_everything_in(path))
    if not entries:
        raise ValueError(f"{path} is empty.")
    # Data and weights hardly shrink, and gzip would be slower than the network.
    return upload_blob(connection, f"{filename}.tar", lambda: tar_chunks(path, entries, follow_links=True), progress)
