"""Passes on what a framework logs, so that curves have exact steps and values."""

from __future__ import annotations

import atexit
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from . import worker

MOST_NAMES, LONGEST_NAME = 100, 64
# Each report becomes a line of the log. After this many, they are limited to one a second.
BURST = 1000


def as_number(value: Any) -> float | None:
    """None for what is not a single number."""
    with suppress(Exception):
        if not isinstance(value, (str, bytes, bool)):
            return float(value.item() if hasattr(value, "item") else value)
    return None


class Reports:
    def __init__(self) -> None:
        self.allowance: float = BURST
        self.counted_at = time.monotonic()
        # The newest of each name that has not been reported: its axis, its position and its value.
        self.held: dict[str, tuple[str, int, float]] = {}

    def add(self, axis: str, at: int, values: Mapping[str, Any]) -> None:
        """Call it in the first process of each node. Only the worker of node 0 listens."""
        if worker.NODE_RANK != 0:
            return
        for name, value in values.items():
            number = as_number(value)
            has_room = name in self.held or len(self.held) < MOST_NAMES
            if number is not None and name not in ("step", "epoch") and len(str(name)) <= LONGEST_NAME and has_room:
                self.held[str(name)] = (axis, int(at), number)
        now = time.monotonic()
        self.allowance, self.counted_at = min(BURST, self.allowance + now - self.counted_at), now
        if self.allowance >= 1:
            self.flush()

    def flush(self) -> None:
        """A resumed training does not log again what came before its save, so call this before each."""
        by_position: dict[tuple[str, int], list[tuple[str, float | None]]] = {}
        held, self.held = self.held, {}
        for name, (axis, at, number) in held.items():
            by_position.setdefault((axis, at), []).append((name, number if math.isfinite(number) else None))
        for (axis, at), values in sorted(by_position.items()):
            worker.report("logged", axis=axis, at=at, values=values)
            self.allowance -= 1


reports = Reports()
atexit.register(reports.flush)
