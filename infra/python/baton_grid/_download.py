"""Nothing appears at a download's destination until all of it has come."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ._connection import Connection
from ._errors import BatonError
from ._progress import ProgressOption, counted
from ._unpacking import unpack


def _is_real_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _moves(source: str, target: str) -> Iterator[tuple[str, str]]:
    if _is_real_folder(source) and _is_real_folder(target):
        for name in os.listdir(source):
            yield from _moves(os.path.join(source, name), os.path.join(target, name))
    elif _is_real_folder(target):
        raise IsADirectoryError(f"{target} is a folder, and the download has a file of that name.")
    else:
        yield source, target


@contextmanager
def staged(target: str) -> Iterator[str]:
    """A path to write to. What is there replaces `target`, or joins that folder, unless the block raises."""
    beside = target if os.path.isdir(target) else os.path.dirname(target)
    os.makedirs(beside, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".baton-download-", dir=beside) as staging:
        partial = os.path.join(staging, "partial")
        yield partial
        # All are listed first, so that a clash is found before anything has moved.
        for source, destination in list(_moves(partial, target)):
            if _is_real_folder(source):
                with suppress(FileNotFoundError):
                    os.remove(destination)
            os.replace(source, destination)


def refuse_to_overwrite(target: str) -> None:
    is_folder = os.path.isdir(target)
    if os.listdir(target) if is_folder else os.path.exists(target):
        fault = "is not empty" if is_folder else "exists"
        raise FileExistsError(f"{target} {fault}. Name another place, or pass overwrite=True.")


def download(
    connection: Connection, path: str, query: Mapping[str, Any], target: str, overwrite: bool, progress: ProgressOption
) -> None:
    as_archive = not os.path.isdir(target) and target.lower().endswith((".zip", ".tar.gz", ".tgz"))
    if os.path.exists(target) and not os.path.isdir(target) and not as_archive:
        raise NotADirectoryError(f"{target} is a file, not a folder.")
    if not overwrite:
        refuse_to_overwrite(target)
    query = {**query, "format": "zip" if as_archive and target.lower().endswith(".zip") else None}

    def attempt(_is_retry: bool) -> None:
        with connection.open("GET", path, query=query) as response, staged(target) as partial:
            total = int(response.headers.get("content-length", 0)) or None
            chunks = counted(response.iter_bytes(), "downloading", total, progress)
            if as_archive:
                with open(partial, "xb") as file:
                    file.writelines(chunks)
            elif unpack(chunks, partial) == 0:
                raise BatonError("The job's output is empty. It saved nothing.")

    connection.retrying(attempt)
