"""Describes a call of `train` or `fit`, so that a later attempt can tell it from the job's other calls."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from .worker import RUN_DIR

DATE_AND_TIME = r"(19|20)\d\d[-_./]?\d\d[-_./]?\d\d([-_T/ ]?\d\d([-_:.h]?\d\d){1,2})?|\d\d[-_:]\d\d[-_:]\d\d"
# What differs from run to run in a folder's name: a date, a time stamp, a random id, a logger's count of runs.
CHANGES_EACH_RUN = re.compile(
    rf"[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|{DATE_AND_TIME}|\d{{9,}}(\.\d+)?|[0-9a-f]{{8,}}|version_\d+"
)
FOLD_VARIABLE = re.compile(r"(i_?)?fold(_?(i|id|idx|index|no|num|number))?", re.IGNORECASE)
SAMPLES = 8
DEEPEST = 6
MOST_PARTS = 2000


@dataclass
class Identity:
    # These two must be equal for a save to be loaded at all.
    model: str
    settings: str
    # These two may differ for innocent reasons: an unseeded split, a folder with a random name.
    data: str
    place: str


def identify(model: object, settings: Mapping[str, object], data: object, folders: Iterable[object]) -> Identity:
    return Identity(
        model=digest(model),
        settings=digest([sorted(settings.items()), fold_numbers()]),
        data=digest(list(islice(parts_of(data, DEEPEST, set()), MOST_PARTS))),
        place=digest([lasting_text(os.path.normpath(str(folder))) for folder in folders]),
    )


def parameter_shapes(torch_model: Any) -> list[object]:
    def shape(parameter: Any) -> tuple[int, ...]:
        # A lazy module's parameters have no shape before their first batch.
        return () if "Uninitialized" in type(parameter).__name__ else tuple(parameter.shape)

    return [(name, shape(parameter)) for name, parameter in torch_model.named_parameters()]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def lasting_text(text: str) -> str:
    """Without what another attempt would spell differently."""
    text = text.replace(str(RUN_DIR.parent), "")
    text = re.sub(rf"^{re.escape(tempfile.gettempdir())}/[^/]+|\btmp\w{{8}}\b", "", text)
    return CHANGES_EACH_RUN.sub("", text)


def fold_numbers() -> list[tuple[str, int]]:
    """Folds may differ in nothing else that can be seen, if their data comes from a generator."""
    found = set()
    frame = sys._getframe().f_back
    while frame:
        for name, value in frame.f_locals.items():
            is_parsed_arguments = type(value).__name__ == "Namespace"
            for key, each in vars(value).items() if is_parsed_arguments else [(name, value)]:
                if isinstance(each, int) and FOLD_VARIABLE.fullmatch(str(key)):
                    found.add((key, each))
        frame = frame.f_back
    return sorted(found)


def spread(length: int) -> list[int]:
    return sorted({(length - 1) * index // (SAMPLES - 1) for index in range(SAMPLES)}) if length else []


def parts_of(value: Any, depth: int, seen: set[int]) -> Iterable[object]:
    """Samples of what a dataset holds. Indexing a user's dataset could open files or draw random numbers."""
    if isinstance(value, (str, os.PathLike)):
        yield lasting_text(str(value)[:300])
    elif value is None or isinstance(value, (bool, int, float, range)):
        yield value
    elif depth > 0 and id(value) not in seen:
        yield type(value).__name__
        try:
            inner = contents_of(value)
        except Exception:
            inner = []  # A sparse or symbolic tensor, say. The other parts must do.
        for each in inner:
            yield from parts_of(each, depth - 1, seen | {id(value)})


def contents_of(value: Any) -> list[object]:
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(value).__mro__}
    if isinstance(value, (list, tuple)):
        return [len(value), *(value[index] for index in spread(len(value)))]
    if isinstance(value, dict):
        return [len(value), *islice(value.values(), 4 * SAMPLES)]
    if "datasets.Dataset" in kinds:
        rows = value.with_format(None)
        return [len(rows), *(rows[index] for index in spread(len(rows)))]
    if "pandas.NDFrame" in kinds:
        return [len(value), *value.iloc[spread(len(value))].to_csv().splitlines()]
    if kinds & {"numpy.ndarray", "numpy.generic", "torch.Tensor", "tensorflow.EagerTensor", "jax.Array"}:
        rows = [value[index] for index in spread(len(value))] if len(value.shape) else [value]
        flat = [(row.numpy() if "tensorflow.EagerTensor" in kinds else row).reshape(-1) for row in rows]
        return [str(tuple(value.shape)), *(digest(row[:: len(row) // 256 + 1].tolist()) for row in flat)]
    if kinds & {"torch.Module", "builtins.module", "builtins.type", "lightning.Trainer", "pytorch_lightning.Trainer"}:
        return []
    return [each for _, each in sorted(getattr(value, "__dict__", {}).items())]
