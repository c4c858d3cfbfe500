from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ._connection import Connection
from ._types import JobStatus

_PAGE_SIZE = 200


def list_jobs(connection: Connection, filters: Mapping[str, Any], limit: int | None = None) -> list[JobStatus]:
    jobs: list[JobStatus] = []
    cursor = None
    while limit is None or len(jobs) < limit:
        size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(jobs))
        page = connection.call("GET", "/jobs", query={**filters, "cursor": cursor, "limit": size})
        jobs += page["jobs"]
        cursor = page["next_cursor"]
        if not cursor:
            break
    return jobs
