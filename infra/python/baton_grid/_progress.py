from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, Union

Step = Literal["packing", "hashing", "uploading", "downloading"]

_REDRAW_SECONDS = 0.2


class Progress(NamedTuple):
    """How far a transfer is. After a broken connection, `bytes` may start again from 0."""

    step: Step
    bytes: int
    total: int | None


ProgressOption = Union[bool, Callable[[Progress], object], None]


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TiB"


def _draw(step: Step, done: int, total: int | None, end: str = "") -> None:
    share = f" of {format_bytes(total)} ({done * 100 // total}%)" if total else ""
    print(f"\r{step} {format_bytes(done)}{share}".ljust(48), end=end, file=sys.stderr, flush=True)


def counted(
    chunks: Iterable[bytes], step: Step, total: int | None, progress: ProgressOption, done: int = 0
) -> Iterator[bytes]:
    """The same chunks. A function is told of each; True keeps one line up to date on stderr."""
    next_draw = 0.0
    for chunk in chunks:
        done += len(chunk)
        if callable(progress):
            progress(Progress(step, done, total))
        elif progress and time.monotonic() >= next_draw:
            _draw(step, done, total)
            next_draw = time.monotonic() + _REDRAW_SECONDS
        yield chunk
    if progress is True:
        _draw(step, done, total, end="\n")
