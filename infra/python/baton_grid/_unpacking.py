"""Unpacks a job's output as it arrives. A guest may have written it, so no name or link in it is trusted."""

from __future__ import annotations

import gzip
import io
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterable
from typing import IO, Any

from ._connection import log
from ._errors import BatonError

_CHUNK_BYTES = 2**20


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def is_misread(name: str) -> bool:
    """On Windows a backslash or a colon would make another path of a name."""
    return os.name == "nt" and ("\\" in name or ":" in name)


def leaves_folder(path: str) -> bool:
    return any(part in ("", ".", "..") for part in path.split("/"))


def _parent_of(path: str) -> str:
    return path.rpartition("/")[0]


class _FolderWriter:
    """Writes entries below a new folder. Nothing can be written through a link, because links are made last."""

    def __init__(self, root: str) -> None:
        os.mkdir(root)
        self._root = root
        self._folders: dict[str, tarfile.TarInfo | None] = {"": None}
        self._links: list[tarfile.TarInfo] = []

    def add(self, member: tarfile.TarInfo, archive: tarfile.TarFile) -> None:
        path = member.name
        if leaves_folder(path) or is_misread(path):
            raise BatonError(f"{path!r} is no name for a file in a folder. Download an archive instead.")
        self._make_folder(path if member.isdir() else _parent_of(path))
        if member.isdir():
            self._folders[path] = member
        elif member.issym():
            self._links.append(member)
        elif member.isreg() and (content := archive.extractfile(member)):
            self._write_file(member, content)
        else:
            raise BatonError(f"{path!r} is of a kind that no checkpoint holds.")

    def finish(self) -> None:
        for link in self._links:
            if self._stays_inside(_parent_of(link.name), link.linkname):
                os.symlink(link.linkname, self._on_disk(link.name))
            else:
                log.warning("The link %r was left out, as %r may lie outside the folder.", link.name, link.linkname)
        for path, member in self._folders.items():
            if member:
                # What the umask took stays off, and the owner can still move or delete the folder.
                os.chmod(self._on_disk(path), os.stat(self._on_disk(path)).st_mode & (member.mode | 0o7700))
                os.utime(self._on_disk(path), (member.mtime, member.mtime))

    def _on_disk(self, path: str) -> str:
        return os.path.join(self._root, path)

    def _make_folder(self, path: str) -> None:
        if path not in self._folders:
            self._make_folder(_parent_of(path))
            os.mkdir(self._on_disk(path))
            self._folders[path] = None

    def _write_file(self, member: tarfile.TarInfo, content: IO[bytes]) -> None:
        path = self._on_disk(member.name)
        # Exclusive, so that two names that the file system takes for one are an error.
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, member.mode & 0o777)) as file:
            shutil.copyfileobj(content, file, _CHUNK_BYTES)
        os.utime(path, (member.mtime, member.mtime))

    def _stays_inside(self, folder: str, target: str) -> bool:
        """A step up is followed only out of a real folder: after a link it could lead anywhere."""
        if target.startswith("/") or is_misread(target):
            return False
        at = folder
        for part in target.split("/"):
            if part == "..":
                if not at or at not in self._folders:
                    return False
                at = _parent_of(at)
            elif part not in ("", "."):
                at = f"{at}/{part}" if at else part
        return True


def unpack(chunks: Iterable[bytes], folder: str) -> int:
    """Unpacks a .tar.gz into a new folder, with every name as it is. Gives the number of entries."""
    writer = _FolderWriter(folder)
    count = 0
    try:
        # tarfile's own inflating checks neither the checksum nor the end, and holds all that a block inflates to.
        with gzip.GzipFile(fileobj=io.BufferedReader(_ChunkReader(chunks))) as inflated:
            with tarfile.open(fileobj=inflated, mode="r|", bufsize=2**16) as archive:
                for member in archive:
                    writer.add(member, archive)
                    count += 1
            while inflated.read(_CHUNK_BYTES):
                pass
    except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise BatonError(f"The download is damaged: {error}.") from None
    writer.finish()
    return count
