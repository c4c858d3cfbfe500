from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

from ._cause import cause_of
from ._errors import BatonError
from ._table import MOST_ROWS, Table, row_notes
from ._types import JobStatus

_MOST_METRICS = 8
_DISPLAY_SECONDS = 5


def _detail(job: JobStatus) -> str | None:
    """Why it waits or failed, or else its result."""
    if job["error"]:
        return cause_of(job["error"])
    return job["waiting_reason"] if job["result"] is None else json.dumps(job["result"], ensure_ascii=False)


def job_table(jobs: Sequence[JobStatus], count: int) -> Table:
    """`jobs` are the first of `count`."""
    jobs = jobs[:MOST_ROWS]
    # An older Baton gives no metrics.
    metrics = [{name: "nan" if v is None else v for name, v in job.get("metrics", {}).items()} for job in jobs]
    names = list(dict.fromkeys(name for each in metrics for name in each))[:_MOST_METRICS]
    header = ["job_id", "name", "state", "worker", "attempts", *names, "detail"]
    rows: list[list[Any]] = [
        [job["job_id"], job["name"], job["state"], job["worker_id"], len(job["attempts"])]
        + [*map(values.get, names), _detail(job)]
        for job, values in zip(jobs, metrics)
    ]
    return Table(header, rows, row_notes(count))


def live_html(fetch_table: Callable[[float], Table]) -> str:
    """Showing something must neither hang a notebook nor raise. `fetch_table` gets a deadline."""
    try:
        return fetch_table(time.monotonic() + _DISPLAY_SECONDS).html()
    except BatonError as error:
        return Table([], [], [str(error)]).html()
