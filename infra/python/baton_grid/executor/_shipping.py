"""Gets a call to its worker. What is small goes in the job's script, and the rest in a folder of its project."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import json
import tarfile
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from .._connection import Connection, log
from .._packing import FIXED_TIME, gzipped, tar_chunks
from .._progress import format_bytes
from .._project.listing import Project
from .._settings import max_project_bytes
from .._upload import upload_blob
from ._parcel import Parcel, TooLarge
from .worker.start import this_python

CALL_FOLDER = ".baton-call"
_CHUNK_BYTES = 2**20
# Larger files are mostly numbers, which hardly shrink, and gzip would be slower than the network.
_LARGEST_COMPRESSED_BYTES = 4 * 2**20
# A request may have 2 MiB, unless the head has been told otherwise.
_LARGEST_SCRIPT_BYTES = 1900 * 1024

_SCRIPT = """\
# Written by the Python executor of Baton. It runs a pickled function.
import os, sys
if __name__ == "__main__":
{unpacking}
    sys.path.insert(0, os.path.abspath("{folder}/runtime"))
    sys.dont_write_bytecode = True
from baton_call.start import start
start({call!r}, globals())
"""
_UNPACKING = """\
    import base64, io, zipfile
    zipfile.ZipFile(io.BytesIO(base64.b64decode("{archive}"))).extractall("{folder}")
"""


@functools.cache
def _runtime() -> dict[str, bytes]:
    """The caller's own cloudpickle goes along, since only the same release is sure to load its pickles."""
    packages = {"baton_call": Path(__file__).parent / "worker", "cloudpickle": Path(cloudpickle.__file__).parent}
    return {
        f"runtime/{name}/{file.name}": file.read_bytes()
        for name, folder in packages.items()
        for file in sorted(folder.glob("*.py"))
    }


def _zipped(files: Mapping[str, bytes]) -> str:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writing:
        for path, content in files.items():
            writing.writestr(path, content)
    return base64.b64encode(archive.getvalue()).decode()


def _tar_entries(files: Mapping[str, bytes]) -> Iterator[bytes]:
    """Without the archive's end, so that the project's entries can follow."""
    for path, content in sorted(files.items()):
        header = tarfile.TarInfo(f"{CALL_FOLDER}/{path}")
        header.size, header.mtime = len(content), FIXED_TIME
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        yield from (content[start : start + _CHUNK_BYTES] for start in range(0, len(content), _CHUNK_BYTES))
        yield bytes(-len(content) % tarfile.BLOCKSIZE)


class Shipping:
    """Takes a copy of the project, so that all of an executor's jobs run the same code.

    With `has_code_ref` the project is the user's own blob, which nothing can be added to.
    """

    def __init__(self, connection: Connection, project: Project | None, has_code_ref: bool) -> None:
        self._connection = connection
        self._root = Path(project.root).resolve() if project else None
        self._has_code_ref = has_code_ref
        self._code_refs: dict[str, str] = {}
        self._uploading = threading.Lock()
        self._project_tar = tempfile.SpooledTemporaryFile(_CHUNK_BYTES)
        weakref.finalize(self, self._project_tar.close).atexit = False
        project = project or Project("")
        for path, reason in project.unexpected.items():
            log.warning("Not sending %r: %s.", path, reason)
        entries = [entry for entry in project.entries if not entry.path.startswith(f"{CALL_FOLDER}/")]
        for chunk in tar_chunks(project.root, entries, follow_links=False):
            self._project_tar.write(chunk)
        self._project_bytes = self._project_tar.tell()

    def fields_for(self, parcels: Sequence[Parcel]) -> dict[str, Any]:
        """The fields of a request that run the call. It uploads what they name."""
        data = {name: content for parcel in parcels for name, content in parcel.files.items()}
        modules, paths = {}, set()
        for root, path, source in (module for parcel in parcels for module in parcel.modules):
            # The project has the module, beside its data files; or else the user has chosen to leave it out.
            if self._root and root.resolve().is_relative_to(self._root):
                paths.add(root.resolve().relative_to(self._root).as_posix())
            else:
                modules[f"modules/{path}"] = source
        files = {**_runtime(), **modules, **data}
        call = {
            "python": this_python(),
            "paths": sorted(paths),
            "parcels": [parcel.pieces for parcel in parcels],
            "definitions": [name for parcel in parcels for name in parcel.definitions],
        }
        script = functools.partial(_SCRIPT.format, folder=CALL_FOLDER, call=json.dumps(call))
        if self._has_code_ref:
            return {"training_script": self._holding(files, script)}
        # The name of a data file is its hash.
        key = hashlib.sha256(repr((sorted(modules.items()), sorted(data))).encode()).hexdigest()
        with self._uploading:
            if key not in self._code_refs:
                self._code_refs[key] = self._upload(files)
        return {"training_script": script(unpacking=""), "code_ref": self._code_refs[key]}

    def _holding(self, files: Mapping[str, bytes], script: functools.partial[str]) -> str:
        if sum(map(len, files.values())) <= _LARGEST_COMPRESSED_BYTES:
            text = script(unpacking=_UNPACKING.format(archive=_zipped(files), folder=CALL_FOLDER))
            if len(text) <= _LARGEST_SCRIPT_BYTES:
                return text
        raise ValueError(
            f"With code_ref, a function and its arguments must fit in a request, of about "
            f"{format_bytes(_LARGEST_SCRIPT_BYTES)}. Give the folder as project instead."
        )

    def _upload(self, files: Mapping[str, bytes]) -> str:
        size, limit = sum(len(content) + 2 * tarfile.BLOCKSIZE for content in files.values()), max_project_bytes()
        if size + self._project_bytes > limit and size > _LARGEST_COMPRESSED_BYTES:
            raise ValueError(str(TooLarge(limit)))

        def tar() -> Iterator[bytes]:
            yield from _tar_entries(files)
            self._project_tar.seek(0)
            yield from iter(lambda: self._project_tar.read(_CHUNK_BYTES), b"")

        if size > _LARGEST_COMPRESSED_BYTES:
            return upload_blob(self._connection, "project.tar", tar, None)
        return upload_blob(self._connection, "project.tar.gz", lambda: gzipped(tar()), None)
