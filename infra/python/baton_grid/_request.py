"""A job request as Python code writes it, and as the API takes it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Union

from ._job import Job
from ._types import StrPath

_Scalar = Union[StrPath, float, bool]
_InputType = Literal["object_store", "url", "path", "hf", "s3", "job"]


class JobRequest(TypedDict, total=False):
    """The fields of `POST /jobs`, and `project`: a folder to send. A field that is None counts as left out."""

    project: StrPath | None
    training_script: str | None
    command: Sequence[_Scalar] | None
    code_ref: str | None
    unsent_paths: Sequence[str] | None
    resume_args: Sequence[_Scalar] | None
    auto_resume: bool | None
    resume_from: str | Job | None
    allow_guests: bool | None
    test_resume: bool | None
    name: str | None
    group: str | None
    env: Mapping[str, _Scalar] | None
    expand_env: bool | None
    secrets: Mapping[str, _Scalar] | None
    requirements: str | None
    requirements_file: StrPath | None
    setup_command: str | None
    training_config_json: str | Mapping[str, Any] | Sequence[Any] | None
    dataset_type: _InputType | None
    dataset_ref: StrPath | Job | None
    base_model_type: _InputType | None
    base_model_ref: StrPath | Job | None
    unpack: bool | None
    nodes: int | None
    min_nodes: int | None
    gpus: int | None
    requires_gpu: bool | None
    min_vram_gb: float | None
    min_ram_gb: float | None
    min_disk_gb: float | None
    worker_labels: Mapping[str, _Scalar] | None
    priority: int | None
    max_worker_losses: int | None
    attempt_timeout_seconds: float | None
    stall_timeout_seconds: float | None
    depends_on: Sequence[str | int | Job] | None
    depends_on_mode: Literal["completed", "ended"] | None
    output_dir: StrPath | None
    checkpoint_mode: Literal["auto", "interval", "explicit"] | None
    checkpoint_interval_seconds: float | None
    keep_checkpoints: int | None
    checkpoint_exclude: Sequence[str] | None


def _plain(value: Any) -> Any:
    if isinstance(value, Job):
        return value.id
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # The arrays and scalars of NumPy and PyTorch, which a sweep's values often are.
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, (bytes, bytearray)):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def _json_text(field: str, value: Any) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except TypeError as error:
        raise TypeError(f"{field} cannot be sent: {error}.") from None
    except ValueError as error:
        raise ValueError(f"{field} cannot be sent: {error}.") from None


def wire_request(request: Mapping[str, Any]) -> dict[str, Any]:
    """The request as plain JSON values.

    Numbers that reach the script go as text. The server would read 1.0 as 1, and round a seed of 64 bits.
    """
    wire: dict[str, Any] = {}
    for field, value in request.items():
        if value is None:
            continue
        if field in ("training_script", "requirements") and isinstance(value, os.PathLike):
            raise TypeError(f"{field} takes the text of a file, not its path. Pass path.read_text().")
        if field in ("dataset_ref", "base_model_ref") and isinstance(value, Job):
            # Without a type, the script would get only the id.
            wire.setdefault(field.replace("_ref", "_type"), "job")
        text = _json_text(field, value)
        if field in ("command", "resume_args", "env", "secrets"):
            wire[field] = json.loads(text, parse_float=str, parse_int=str)
        elif field == "training_config_json" and not isinstance(value, str):
            wire[field] = text
        else:
            wire[field] = json.loads(text)
    return wire


def requests_for(request: JobRequest, configs: Iterable[Mapping[str, Any]]) -> list[JobRequest]:
    """One request for each config, which is laid over the request's own."""
    own = request.get("training_config_json") or {}
    base = json.loads(own) if isinstance(own, str) else own
    if not isinstance(base, Mapping):
        raise TypeError("To map over configs, training_config_json must be a dictionary or left out.")
    requests = []
    for config in configs:
        if not isinstance(config, Mapping):
            raise TypeError(f"Each config must be a dictionary, such as {{'lr': 0.001}}, not {config!r}.")
        each = request.copy()
        each["training_config_json"] = {**base, **config}
        requests.append(each)
    return requests
