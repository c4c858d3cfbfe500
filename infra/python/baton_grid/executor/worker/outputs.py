"""What a call leaves in its job's output, and how a later call reads it."""

from __future__ import annotations

import functools
import json
import os
import pickle
import sys
from typing import Any

RESULT_FILE = "baton-result.pickle"
FAILURE_FILE = "baton-exception.pickle"


@functools.cache
def _dependencies() -> dict[str, Any]:
    with open(os.path.join(os.environ["INPUTS_DIR"], "jobs.json"), encoding="utf-8") as file:
        return {job["job_id"]: job for job in json.load(file)}


@functools.cache
def value_of(job_id: str, refuse_guests: bool) -> Any:
    """What a future among a call's arguments is unpickled as."""
    job = _dependencies()[job_id]
    # An older Baton does not say, and then it may be a guest's.
    if refuse_guests and job.get("guest_data") is not False:
        sys.exit(
            f"UntrustedResult: a guest may have written the result of job {job_id}, so it was not unpickled. "
            "To allow that, make the executor with trust_guests=True."
        )
    path = os.path.join(os.environ["INPUTS_DIR"], job_id, RESULT_FILE)
    if job["state"] != "COMPLETED" or not os.path.exists(path):
        raise LookupError(f"Job {job_id}, whose value this call needs, is {job['state']} and has left no value.")
    with open(path, "rb") as file:
        return pickle.load(file)
