"""The part of a value that can be shown as JSON, for lists and comparisons."""

from __future__ import annotations

import argparse
import dataclasses
import enum
import math
import os
import types
from collections.abc import Mapping
from typing import Any

NOT_PLAIN: Any = object()

_LONGEST_TEXT = 200
_MOST_ITEMS = 100
_DEEPEST = 4


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    return None


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, enum.Enum):
        value = value.name
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif getattr(type(value), "item", None) and getattr(value, "ndim", None) == 0:
        # A scalar of NumPy, PyTorch or JAX.
        value = value.item()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str):
        return value if len(value) <= _LONGEST_TEXT else NOT_PLAIN
    if depth == _DEEPEST:
        return NOT_PLAIN
    fields = _fields(value)
    if fields is not None and len(fields) <= _MOST_ITEMS:
        shown = {str(key): plain(item, depth + 1) for key, item in fields.items() if isinstance(key, (str, int))}
        return {key: item for key, item in shown.items() if item is not NOT_PLAIN} or NOT_PLAIN
    if isinstance(value, (list, tuple)) and len(value) <= _MOST_ITEMS:
        items = [plain(item, depth + 1) for item in value]
        if any(item is not NOT_PLAIN for item in items):
            return [None if item is NOT_PLAIN else item for item in items]
    return NOT_PLAIN


def plain(value: Any, depth: int = 0) -> Any:
    """Numbers and short texts, in the containers that hold them. NOT_PLAIN if there are none."""
    try:
        return _plain(value, depth)
    except Exception:
        # Looking at a value can run its code, and no call should fail over how it is shown.
        return NOT_PLAIN
