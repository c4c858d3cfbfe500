from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterable
from typing import Any

from ._connection import Connection
from ._progress import ProgressOption
from ._project.listing import list_project
from ._request import JobRequest, wire_request
from ._upload import upload_project

_BATCH_WAIT_SECONDS_PER_JOB = 0.05


def prepare(connection: Connection, requests: Iterable[JobRequest], progress: ProgressOption) -> list[dict[str, Any]]:
    """The requests as the API takes them. Each project folder is packed and sent once."""
    prepared = [wire_request(request) for request in requests]
    sent: dict[tuple[str, str], dict[str, Any]] = {}
    for request in prepared:
        if "project" not in request:
            continue
        if "code_ref" in request:
            raise ValueError("Give either project or code_ref, not both.")
        folder = request.pop("project")
        output_dir = request.get("output_dir", "." if request.get("auto_resume") else "output")
        if (folder, output_dir) not in sent:
            project = list_project(folder, output_dir)
            code_ref = upload_project(connection, project, progress)
            sent[folder, output_dir] = {"code_ref": code_ref, "unsent_paths": project.unsent_paths()}
        for field, value in sent[folder, output_dir].items():
            request.setdefault(field, value)
    return prepared


def _key_header(idempotency_key: str | None) -> dict[str, str]:
    if idempotency_key is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", idempotency_key):
        raise ValueError("idempotency_key must be printable ASCII, with no space at either end.")
    return {"idempotency-key": idempotency_key or str(uuid.uuid4())}


def post_job(connection: Connection, request: dict[str, Any], idempotency_key: str | None) -> Any:
    return connection.call("POST", "/jobs", body=json.dumps(request).encode(), headers=_key_header(idempotency_key))


def post_batch(connection: Connection, requests: list[dict[str, Any]], idempotency_key: str | None) -> list[str]:
    if not requests:
        return []
    answer = connection.call(
        "POST",
        "/jobs/batch",
        body=json.dumps({"jobs": requests}).encode(),
        headers=_key_header(idempotency_key),
        # The server stores every request before it answers.
        server_wait=len(requests) * _BATCH_WAIT_SECONDS_PER_JOB,
    )
    return list(answer["job_ids"])
