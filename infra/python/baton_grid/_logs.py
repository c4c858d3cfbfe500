from __future__ import annotations

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, suppress

import httpx

from ._connection import Connection
from ._errors import Unreachable
from ._types import LogLine

_RECONNECT_SECONDS = 0.2


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Not httpx's `iter_lines`, which also splits at characters that JSON leaves as they are, such as U+2028."""
    partial = b""
    for chunk in chunks:
        *lines, partial = (partial + chunk).split(b"\n")
        yield from lines


def read_log(
    connection: Connection, job_path: str, follow: bool, tail: int | None, node: int | None
) -> Generator[LogLine, None, None]:
    """Every line once and in order, however often the connection breaks."""
    after = None
    if follow and tail is not None and tail >= 0 and node is None:
        # Fixed now: after a break before the first line, the tail would have moved on.
        after = max(0, connection.call("GET", job_path)["log_lines"] - tail)
    opened = ExitStack()

    def connect(_is_retry: bool) -> httpx.Response:
        start = {"tail": tail} if after is None else {"after": after}
        query = {"format": "json", "follow": follow, "node": node, **start}
        return opened.enter_context(connection.open("GET", f"{job_path}/logs", query=query))

    while True:
        response = connection.retrying(connect, patient=follow)
        with suppress(Unreachable), opened:
            for line in _whole_lines(response.iter_bytes()):
                if line == b"event: done":
                    return
                if not follow or line.startswith(b"data:"):
                    entry: LogLine = connection.parse(line.removeprefix(b"data:"))
                    after = entry["line"]
                    yield entry
            if not follow:
                return
        time.sleep(_RECONNECT_SECONDS)
