from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from ._connection import Connection
from ._errors import Unreachable, WaitTimeout

_WAIT_SECONDS = 20.0
# The server's own answer at the deadline gets this long to arrive.
_LAST_ANSWER_SECONDS = 2.0


def poll_until(
    connection: Connection,
    path: str,
    is_final: Callable[[Any], bool],
    *,
    what: str,
    timeout: float | None,
    query: Mapping[str, Any] | None = None,
) -> Any:
    """Asks `path?wait=` until the answer is final, through any outage."""
    deadline = math.inf if timeout is None else time.monotonic() + max(timeout, 0)
    overdue = deadline + _LAST_ANSWER_SECONDS
    timed_out = WaitTimeout(f"Stopped waiting for {what} after {timeout} s. It goes on.")

    def ask(_is_retry: bool) -> Any:
        wait = max(0, min(deadline - time.monotonic(), _WAIT_SECONDS))
        with_wait = {**(query or {}), "wait": f"{math.ceil(wait * 1000) / 1000}"}
        return connection.call_once("GET", path, query=with_wait, server_wait=wait, deadline=overdue)

    while True:
        try:
            answer = connection.retrying(ask, patient=True, deadline=overdue)
        except Unreachable as error:
            if time.monotonic() < overdue:
                raise
            raise timed_out from error
        if is_final(answer):
            return answer
        if time.monotonic() >= deadline:
            raise timed_out
