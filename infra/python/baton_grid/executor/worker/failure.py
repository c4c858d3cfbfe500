"""An exception on its way to the caller. Many do not survive pickling, so it also goes in parts."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from collections.abc import Callable
from typing import Any, TypedDict

import cloudpickle  # type: ignore[import-untyped]


class Failure(TypedDict):
    """Holds only built-in types, so that it can always be loaded. The bytes are pickles."""

    traceback: str
    summary: str
    whole: bytes | None
    kind: bytes | None
    args: list[tuple[bytes | None, str]]
    attributes: dict[str, bytes | None]


def _pickled(value: object) -> bytes | None:
    with contextlib.suppress(Exception):
        return bytes(cloudpickle.dumps(value))
    return None


def _described(value: object) -> str:
    with contextlib.suppress(Exception):
        return repr(value)[:1000]
    return object.__repr__(value)


def _pickled_faithfully(error: BaseException) -> bytes | None:
    """Unpickling calls the class with `args`, which fails or garbles the message if it takes other arguments."""
    with contextlib.suppress(Exception):
        whole = bytes(cloudpickle.dumps(error))
        copy = pickle.loads(whole)
        texts = [[each for each in either.args if isinstance(each, str)] for either in (error, copy)]
        if type(copy) is type(error) and texts[0] == texts[1]:
            return whole
    return None


def pack(error: BaseException) -> Failure:
    return {
        "traceback": "".join(traceback.format_exception(type(error), error, error.__traceback__)),
        "summary": "".join(traceback.format_exception_only(type(error), error)).strip(),
        "whole": _pickled_faithfully(error),
        "kind": _pickled(type(error)),
        "args": [(_pickled(each), _described(each)) for each in error.args],
        "attributes": {name: _pickled(value) for name, value in vars(error).items()},
    }


def unpack(failure: Failure, loads: Callable[[bytes], Any]) -> BaseException | None:
    """None if its class cannot be had here. An argument that cannot becomes its repr, and an attribute None."""

    def load(pickled: bytes | None, otherwise: object = None) -> Any:
        with contextlib.suppress(Exception):
            return loads(pickled) if pickled else otherwise
        return otherwise

    whole = load(failure["whole"])
    if isinstance(whole, BaseException):
        return whole
    with contextlib.suppress(Exception):
        kind = load(failure["kind"])
        args = [load(pickled, text) for pickled, text in failure["args"]]
        built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error: BaseException = built_in.__new__(kind, *args)
        built_in.__init__(error, *args)
        vars(error).update({name: load(pickled) for name, pickled in failure["attributes"].items()})
        return error
    return None
