"""The API's answers, which stay plain dictionaries. A later Baton may add keys."""

from __future__ import annotations

import os
from typing import Any, Literal, TypedDict, Union

StrPath = Union[str, "os.PathLike[str]"]
JobState = Literal["QUEUED", "PENDING_REVIEW", "RUNNING", "COMPLETED", "FAILED", "CANCELLED"]


class Checkpoint(TypedDict):
    id: str
    epoch: int
    created_at: str
    saved_at: str | None
    files: int
    bytes: int
    uploaded_bytes: int
    resumable: bool
    refresh: bool
    warnings: list[str]


class ListedCheckpoint(Checkpoint):
    current: bool


class Attempt(TypedDict):
    epoch: int
    worker_id: str
    members: list[dict[str, Any]]
    guest: bool
    started_at: str
    script_started_at: str | None
    script_ended_at: str | None
    last_checkpoint_at: str | None
    last_saved_at: str | None
    ended_at: str | None
    outcome: str | None
    reason: str | None
    rank_at_fault: int | None
    resumed_from: str | None
    resumed_saved_at: str | None
    resume: Literal["loaded", "started_over", "unknown"] | None
    fenced_writes: int


class JobStatus(TypedDict):
    """A job, as `GET /jobs/{id}` gives it."""

    job_id: str
    name: str | None
    group: str | None
    submitted_by: str | None
    state: JobState
    priority: int
    depends_on: list[str]
    nodes: int
    min_nodes: int | None
    worker_id: str | None
    epoch: int | None
    error: str | None
    error_code: str | None
    exit_code: int | None
    awaiting_dataset: bool
    waiting_reason: str | None
    queue_position: int | None
    last_output_at: str | None
    unreviewed_by: list[str]
    checkpoint_key: str | None
    checkpoint: Checkpoint | None
    checkpoint_age_seconds: float | None
    checkpoint_problem: str | None
    strays: dict[str, int] | None
    guest_data: bool
    warnings: list[str]
    fenced_writes: int
    attempts: list[Attempt]
    log_lines: int
    unread_lines: int
    metrics: dict[str, float | None]
    result: Any
    created_at: str
    updated_at: str


class _FromNode(TypedDict, total=False):
    node: int


class LogLine(_FromNode):
    """It has `node`, the rank that it came from, only in an attempt on several nodes."""

    line: int
    source: Literal["stdout", "stderr", "baton"]
    text: str


class _Linked(TypedDict, total=False):
    link: str


class OutputFile(_Linked):
    """It has `link`, the path of its target, only if it is a link."""

    path: str
    size: int
    sha256: str
    modified_at: str


class GroupStatus(TypedDict):
    name: str
    counts: dict[JobState, int]
    ended: bool
