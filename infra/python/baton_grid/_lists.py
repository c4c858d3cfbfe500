"""Lists that show as tables. Their classes are private: users know them as lists."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ._job import Job
from ._job_table import job_table, live_html
from ._table import MOST_ROWS, Table, row_notes
from ._types import JobStatus

T = TypeVar("T")

_RUN_FIELDS = ("job_id", "name", "state")
_PREFIXES = {"settings": "setting", "metrics": "metric", "results": "result"}
_REQUESTS_AT_ONCE = 8


class _ShownList(list[T]):
    def __getitem__(self, index: Any) -> Any:
        """A slice shows as a table too."""
        found = super().__getitem__(index)
        return type(self)(found) if isinstance(index, slice) else found


class JobList(_ShownList[Job]):
    def _repr_html_(self) -> str:
        def fetch(deadline: float) -> Table:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                return job_table(list(threads.map(lambda job: job._glance(deadline), self[:MOST_ROWS])), len(self))

        return live_html(fetch)


class StatusList(_ShownList[JobStatus]):
    def _repr_html_(self) -> str:
        return job_table(self, len(self)).html()

    def __repr__(self) -> str:
        return job_table(self, len(self)).text()


class RunList(_ShownList[dict[str, Any]]):
    def table(self, notes: Iterable[str] = ()) -> Table:
        header = list(dict.fromkeys(label for run in self for label in run))
        rows = ([run.get(label) for label in header] for run in self[:MOST_ROWS])
        return Table(header, rows, [*row_notes(len(self)), *notes])

    def _repr_html_(self) -> str:
        return self.table().html()

    def __repr__(self) -> str:
        return self.table().text()


def runs_of(comparison: Mapping[str, Any]) -> RunList:
    """One flat dictionary for each run, with the labels of `baton compare`."""
    columns: dict[str, tuple[str, str]] = {}
    for kind, prefix in _PREFIXES.items():
        for name in comparison["columns"][kind]:
            label = name
            while label in columns or label in _RUN_FIELDS:
                label = f"{prefix}.{label}"
            columns[label] = (kind, name)

    def value(run: Mapping[str, Any], kind: str, name: str) -> Any:
        found = run[kind].get(name)
        return math.nan if kind == "metrics" and found is None and name in run[kind] else found

    return RunList(
        {field: run[field] for field in _RUN_FIELDS} | {label: value(run, *at) for label, at in columns.items()}
        for run in comparison["runs"]
    )
