"""Talks to the worker, through files beside BATON_COMMIT_FILE. auto-resume.ts is the other end."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import append_event

JOB_ID = os.environ["JOB_ID"]
NODES = int(os.environ.get("BATON_NODES", "1"))
NODE_RANK = int(os.environ.get("BATON_NODE_RANK", "0"))
SAVES_DIR = Path(os.environ["BATON_AUTO_RESUME_DIR"])
COMMIT_FILE = Path(os.environ["BATON_COMMIT_FILE"])
# A save that the script made in another job, which this one goes on from.
ADOPTED_SAVE = os.environ.get("BATON_AUTO_RESUME_FROM", "")
# Lasts for one attempt.
RUN_DIR = COMMIT_FILE.parent
HAND_OFF = "hand-off"
# The job's folder as any attempt sees it: in a sandbox, or else in its worker's work folder.
ANY_JOB_DIR = re.compile(r"^(/baton|/.*/attempts/\w+-\d+-[0-9a-f]{12})/job(?=/|$)")


class Unsupported(Exception):
    """The framework, or this use of it, is not one that auto_resume knows."""


def relocated(value: Any, beside: object = "") -> Any:
    """Makes the absolute paths that an earlier attempt stored, alone or in a dict, lead into this one's folder.

    That is this node's, unless `beside` is a path in another's.
    """
    if isinstance(value, dict):
        return {relocated(key, beside): relocated(each, beside) for key, each in value.items()}
    other = ANY_JOB_DIR.match(str(beside))
    job_dir = other[0] if other else str(RUN_DIR.parent / "job")
    return ANY_JOB_DIR.sub(lambda _: job_dir, value) if isinstance(value, str) else value


def report(event: str, **facts: object) -> None:
    append_event(json.dumps({"event": event, **facts}))


def current_request() -> str:
    """A number that changes whenever the worker wants a save, or HAND_OFF. Empty before the first."""
    try:
        return (RUN_DIR / "auto-resume.request").read_text()
    except OSError:
        return ""


def commit() -> None:
    """Returns once the worker has its own copy of the output, and so has that of every other node."""
    COMMIT_FILE.touch()
    while COMMIT_FILE.exists():
        time.sleep(0.005)


def cause_of(error: Exception) -> str:
    cause = str(error) if isinstance(error, Unsupported) else f"{type(error).__name__}: {error}"
    return (f"on node {NODE_RANK}, {cause}" if NODE_RANK else cause)[:300]


@contextmanager
def standing_aside_on_error(doing: str) -> Iterator[None]:
    """No error of ours may end the user's training."""
    try:
        yield
    except Exception as error:
        report("failed", doing=doing, cause=cause_of(error))
