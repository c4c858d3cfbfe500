from __future__ import annotations

import time
from typing import Any, cast

from ._connection import Connection, log, segment
from ._job_table import live_html
from ._lists import runs_of
from ._table import Table
from ._types import GroupStatus
from ._waiting import poll_until

# How long `runs` waits for the last numbers of ended jobs to be read from their logs.
_CATCH_UP_SECONDS = 60
_ASK_AGAIN_SECONDS = 0.5


def group_path(name: str) -> str:
    return f"/groups/{segment(name)}"


def _gaps_in(comparison: dict[str, Any]) -> list[str]:
    gaps = list(comparison["warnings"])
    if comparison["left_out"]:
        gaps.append(f"{comparison['left_out']} older jobs of the group are left out.")
    if comparison["unread_lines"]:
        gaps.append(f"{comparison['unread_lines']} lines of ended jobs are not in their metrics yet. Ask again.")
    return gaps


class Group:
    """The jobs that share a `group`, from `Baton.group`."""

    def __init__(self, connection: Connection, name: str, owner: str | None = None) -> None:
        self.name = name
        self._connection = connection
        self._path = group_path(name)
        self._query = {"owner": owner}

    def status(self) -> GroupStatus:
        """How many of its jobs are in each state."""
        return cast(GroupStatus, self._connection.call("GET", self._path, query=self._query))

    def wait(self, timeout: float | None = None) -> GroupStatus:
        """The group once all its jobs have ended. Raises WaitTimeout after `timeout` seconds."""
        ended = poll_until(
            self._connection,
            self._path,
            lambda group: bool(group["ended"]),
            what=f"group {self.name}",
            timeout=timeout,
            query=self._query,
        )
        return cast(GroupStatus, ended)

    def runs(self) -> list[dict[str, Any]]:
        """Its jobs side by side, oldest first, as `pandas.DataFrame` takes them.

        Each has `job_id`, `name`, `state`, the settings that differ, its latest metrics and the values in its result.
        """
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while True:
            comparison = self._connection.call("GET", f"{self._path}/runs", query=self._query)
            if not comparison["unread_lines"] or time.monotonic() > deadline:
                break
            time.sleep(_ASK_AGAIN_SECONDS)
        for gap in _gaps_in(comparison):
            log.warning("%s", gap)
        return runs_of(comparison)

    def metrics(self, name: str, *, points: int | None = None) -> dict[str, list[tuple[float, float]]]:
        """By job id, the (step, value) series of one metric, thinned to about so many points."""
        query = {**self._query, "name": name, "points": points}
        runs = self._connection.call("GET", f"{self._path}/metrics", query=query)["runs"]
        return {run["job_id"]: [(step, value) for step, value in run["points"]] for run in runs}

    def cancel(self) -> None:
        """Cancels every job that has not ended."""
        self._connection.call("POST", f"{self._path}/cancel", query=self._query)

    def __repr__(self) -> str:
        return f"<Group {self.name!r}>"

    def _repr_html_(self) -> str:
        def fetch(deadline: float) -> Table:
            comparison = self._connection.call_once("GET", f"{self._path}/runs", query=self._query, deadline=deadline)
            return runs_of(comparison).table(_gaps_in(comparison))

        return live_html(fetch)
