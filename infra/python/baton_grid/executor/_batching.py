from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._future import Future

# Under the head's default limits.
_BATCH_JOBS = 10_000
_BATCH_BYTES = 24 * 2**20


class Call(NamedTuple):
    request: dict[str, Any]
    needs: list[Future[Any]]


def batches(calls: list[Call]) -> Iterator[list[Call]]:
    batch: list[Call] = []
    size = 0
    for call in calls:
        own_size = len(json.dumps(call.request))
        if batch and (len(batch) == _BATCH_JOBS or size + own_size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(call)
        size += own_size
    if batch:
        yield batch
