"""Tar archives as streams. Equal files give equal bytes, so that Baton can tell that it has them already."""

from __future__ import annotations

import os
import stat
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ._errors import BatonError

_CHUNK_BYTES = 2**20
# The first of January 2000. Zero would do, but zip, and so pip, refuses dates before 1980.
FIXED_TIME = 946_684_800


class Entry(NamedTuple):
    """A file, link or folder. `content` is sent in place of what is on disk."""

    path: str
    size: int = 0
    content: bytes | None = None


def changed_meanwhile(name: str) -> BatonError:
    return BatonError(f"{name} changed while it was being sent. Try again once it is at rest.")


def file_chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def exactly(size: int, chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    for chunk in chunks:
        size -= len(chunk)
        if size < 0:
            break
        yield chunk
    if size != 0:
        raise changed_meanwhile(name)


def _header(entry: Entry, source: str, follow_links: bool) -> tarfile.TarInfo:
    found = os.stat(source, follow_symlinks=follow_links)
    header = tarfile.TarInfo(entry.path)
    header.mtime = FIXED_TIME
    header.mode = (found.st_mode & 0o755) | 0o600
    if entry.content is not None:
        header.size, header.mode = len(entry.content), 0o755
    elif stat.S_ISDIR(found.st_mode):
        header.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(found.st_mode):
        header.type, header.linkname = tarfile.SYMTYPE, os.readlink(source)
    else:
        header.size = found.st_size
    return header


def tar_chunks(root: str, entries: Iterable[Entry], *, follow_links: bool) -> Iterator[bytes]:
    for entry in entries:
        source = os.path.join(root, entry.path)
        header = _header(entry, source, follow_links)
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        if header.isreg():
            yield from exactly(header.size, file_chunks(source) if entry.content is None else [entry.content], source)
            yield bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    yield from filter(None, map(compressor.compress, chunks))
    yield compressor.flush()
