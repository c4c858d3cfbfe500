from __future__ import annotations

from typing import cast

from ._connection import Connection, segment
from ._types import GroupStatus
from ._waiting import poll_until


def group_path(name: str) -> str:
    return f"/groups/{segment(name)}"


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

    def cancel(self) -> None:
        """Cancels every job that has not ended."""
        self._connection.call("POST", f"{self._path}/cancel", query=self._query)

    def __repr__(self) -> str:
        return f"<Group {self.name!r}>"
