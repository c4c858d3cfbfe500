"""Loads a call, makes it, and leaves its result or its exception in the job's output."""

from __future__ import annotations

import base64
import contextlib
import functools
import io
import json
import linecache
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from . import failure
from .outputs import FAILURE_FILE, RESULT_FILE
from .plain import NOT_PLAIN, plain

_LARGEST_RESULT_JSON = 64 * 1024


class _CallUnpickler(pickle.Unpickler):
    """The caller knows this package by another name."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.replace("baton_grid.executor.worker", str(__package__)), name)


def cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    """What a function of the script with `functools.lru_cache` is unpickled as."""
    return functools.lru_cache(**parameters)(function)


def _restore_context(definitions: dict[str, Any], sources: dict[str, dict[int, str]]) -> None:
    # Plain pickle, and so torch.save and multiprocessing, look for the script's classes and functions by name.
    vars(sys.modules["__main__"]).update(definitions)
    for filename, sent in sources.items():
        known = linecache.cache.get(filename, ())
        lines = list(known[2]) if len(known) == 4 else []
        lines += ["\n"] * (max(sent, default=0) - len(lines))
        for number, line in sent.items():
            lines[number - 1] = line
        linecache.cache[filename] = (0, None, lines, filename)


def _load(folder: str, pieces: list[dict[str, str]]) -> Any:
    data = b"".join(
        base64.b64decode(piece["base64"]) if "base64" in piece else Path(folder, piece["file"]).read_bytes()
        for piece in pieces
    )
    unpickler = _CallUnpickler(io.BytesIO(data))
    try:
        value = unpickler.load()
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error} in the job's Python ({sys.executable}), and the function or an argument needs it. "
            "Name its package in the executor's requirements, or send its folder as the project.",
            name=error.name,
        ) from None
    _restore_context(*unpickler.load())
    return value


def _load_call(folder: str, call: dict[str, Any]) -> dict[str, Any]:
    return {name: part for pieces in call["parcels"] for name, part in _load(folder, pieces).items()}


def define_on_demand(folder: str, call: dict[str, Any]) -> Callable[[str], Any]:
    """A `__getattr__` for the `__main__` of a spawned process, which may be sent the script's functions by name."""

    def look_up(name: str) -> Any:
        main = vars(sys.modules["__main__"])
        if name in call["definitions"] and main.pop("__getattr__", None):
            _load_call(folder, call)
            return main[name]
        raise AttributeError(f"module '__main__' has no attribute {name!r}")

    return look_up


def _call(folder: str, call: dict[str, Any]) -> Any:
    parts = _load_call(folder, call)
    if parts["initializer"]:
        parts["initializer"](*parts["initargs"])
    if "chunk" in parts:
        return [parts["function"](*args) for args in parts["chunk"]]
    return parts["function"](*parts["args"], **parts["kwargs"])


def _save_result(value: object, path: Path) -> None:
    try:
        with open(path, "wb") as file:
            cloudpickle.dump(value, file)
    except Exception as error:
        path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise
        raise pickle.PicklingError(
            f"The function returned a {type(value).__name__} that cannot be pickled: {error}"
        ) from error


def _show_result(value: object, path: Path) -> None:
    shown = plain(value)
    if shown is NOT_PLAIN or shown is None:
        return
    # An integer can have more digits than Python will print.
    with contextlib.suppress(ValueError):
        text = json.dumps(shown)
        if len(text) <= _LARGEST_RESULT_JSON:
            path.write_text(text)


def _written_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def _without_own_frames(error: BaseException) -> BaseException:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    return error.with_traceback(frames)


def run(folder: str, call: dict[str, Any]) -> None:
    output = Path(os.environ["OUTPUT_DIR"])
    answers = os.environ.get("BATON_NODE_RANK", "0") == "0"
    # A checkpoint may hold those of an earlier attempt, or of the job that this one resumes from.
    for name in (RESULT_FILE, FAILURE_FILE):
        (output / name).unlink(missing_ok=True)
    result_json = output / "result.json"
    written_before = _written_at(result_json)
    try:
        value = _call(folder, call)
        if answers:
            _save_result(value, output / RESULT_FILE)
            if _written_at(result_json) == written_before:
                _show_result(value, result_json)
    except SystemExit:
        # The status means what it does for a script, as when the function exits with 0 after saving for a drain.
        raise
    except BaseException as error:
        packed = failure.pack(_without_own_frames(error))
        print(packed["traceback"], end="", file=sys.__stderr__, flush=True)
        if answers:
            # The traceback above should stay the job's error, even on a full disk.
            with contextlib.suppress(OSError):
                (output / FAILURE_FILE).write_bytes(pickle.dumps(packed))
        sys.exit(1)
