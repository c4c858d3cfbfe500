"""Pickles a call, and notes what else it needs: other jobs, modules, and the lines for its tracebacks."""

from __future__ import annotations

import base64
import concurrent.futures
import contextlib
import dis
import functools
import hashlib
import linecache
import pickle
import sys
import threading
import types
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from .._progress import format_bytes
from .._settings import max_project_bytes
from ._future import Future
from ._own_modules import OwnModule, own_modules, uses_baton
from .worker.outputs import value_of
from .worker.run import cached

# The classes that were sent from here. A result must not redefine them.
sent_classes: weakref.WeakSet[type] = weakref.WeakSet()

_pickling = threading.RLock()

_LARGE_WRITE_BYTES = 256 * 1024
_CACHED_FUNCTION: type = type(functools.cache(print))
_NO_FILE = "<dynamic-code>"


@dataclass
class Parcel:
    """A pickle, as pieces that are either in the job's script or among `files`."""

    pieces: list[dict[str, str]]
    files: dict[str, bytes]
    needs: list[Future[Any]]
    modules: list[OwnModule]
    # The names of the script's own functions and classes that it holds.
    definitions: list[str]


class TooLarge(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            f"The function and its arguments, with the project, take more than {format_bytes(limit)} "
            "(BATON_MAX_PROJECT_SIZE). Send large data with upload_input(), and give it as dataset_ref."
        )


class _Pieces:
    """A file for the pickler, which writes each large array or text at once. Those stay pieces of their own, so that
    calls that differ only in a setting have the same large pieces."""

    def __init__(self) -> None:
        self.size = 0
        self.pieces = [bytearray()]
        self._limit = max_project_bytes()

    def write(self, data: Any) -> None:
        view = pickle.PickleBuffer(data).raw()
        self.size += len(view)
        if self.size > self._limit:
            raise TooLarge(self._limit)
        if len(view) < _LARGE_WRITE_BYTES:
            self.pieces[-1] += view
        else:
            self.pieces += [bytearray(view), bytearray()]


@functools.lru_cache(maxsize=1024)
def _imports_and_lines(code: types.CodeType) -> tuple[list[str], range]:
    names, module, last = [], "", code.co_firstlineno
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
            names.append(module)
        elif instruction.opname == "IMPORT_FROM":
            names.append(f"{module}.{instruction.argval}")
        last = max(last, getattr(getattr(instruction, "positions", None), "end_lineno", None) or 0)
    last = max(last, *(line or 0 for _, line in dis.findlinestarts(code)), 0)
    return names, range(code.co_firstlineno, last + 1)


class _CallPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: _Pieces, trust_guests: bool) -> None:
        super().__init__(file, protocol=5)
        self.needs: list[Future[Any]] = []
        self.module_names: set[str] = set()
        self.definitions: dict[str, object] = {}
        self.sources: dict[str, dict[int, str]] = {}
        self._trust_guests = trust_guests
        self._modules_seen: set[str] = set()
        self._undoing = contextlib.ExitStack()

    def dump(self, value: object) -> None:
        # cloudpickle keeps one list, for all threads, of the modules that it pickles by value.
        with _pickling, self._undoing:
            super().dump(value)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Future):
            self.needs.append(value)
            return value_of, (value.job.id, value._may_meet_guests and not self._trust_guests)
        if issubclass(kind, concurrent.futures.Future):
            raise TypeError("only a future of Baton's executor can be sent, so pass this one's result()")
        if kind is types.CodeType:
            return self._reduce_code(value)
        if kind in (types.FunctionType, _CACHED_FUNCTION) or issubclass(kind, type):
            self._choose_how_to_send(value.__module__)
        if kind is _CACHED_FUNCTION and value.__module__ in {"__main__", *cloudpickle.list_registry_pickle_by_value()}:
            # It would be pickled by its name, which means nothing on the worker.
            reduced = cached, (value.__wrapped__, value.cache_parameters())
        else:
            reduced = super().reducer_override(value)
        if issubclass(kind, types.ModuleType):
            self.module_names.add(value.__name__)
        elif issubclass(kind, type) or (callable(value) and hasattr(value, "__qualname__")):
            self._note_definition(value, by_name=reduced is NotImplemented)
        return reduced

    def _choose_how_to_send(self, name: str) -> None:
        """What a module defines is sent as the script's is, if the worker could not import that module."""
        if name in self._modules_seen or name not in sys.modules:
            return
        self._modules_seen.add(name)
        module = sys.modules[name]
        if name not in cloudpickle.list_registry_pickle_by_value() and uses_baton(module):
            cloudpickle.register_pickle_by_value(module)
            self._undoing.callback(cloudpickle.unregister_pickle_by_value, module)

    def _note_definition(self, value: Any, by_name: bool) -> None:
        module = getattr(value, "__module__", None)
        name = value.__qualname__
        if module == "__main__" and vars(sys.modules[module]).get(name) is value:
            self.definitions[name] = value
        if by_name:
            self.module_names.add(str(module))
        elif isinstance(value, type):
            sent_classes.add(value)
        elif package := getattr(value, "__globals__", {}).get("__package__"):
            # Its imports may be relative.
            names, _ = _imports_and_lines(value.__code__)
            self.module_names.update(f"{package}.{name.lstrip('.')}" for name in names)

    def _reduce_code(self, code: types.CodeType) -> Any:
        names, numbers = _imports_and_lines(code)
        self.module_names.update(names)
        lines = self.sources.setdefault(code.co_filename, {})
        lines.update({number: line for number in numbers if (line := linecache.getline(code.co_filename, number))})
        # Newer releases of cloudpickle drop the file's name, without which a traceback says little.
        make, args = self.dispatch_table[types.CodeType](code)
        return make, tuple(code.co_filename if isinstance(each, str) and each == _NO_FILE else each for each in args)


def _labelled(parts: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for args in parts.get("chunk") or [parts.get("args", ())]:
        yield from ((f"Argument {number}", value) for number, value in enumerate(args, 1))
    yield from ((f"The argument {name!r}", value) for name, value in parts.get("kwargs", {}).items())
    yield "The initializer, or its arguments,", (parts.get("initializer"), parts.get("initargs"))


def _culprit(parts: Mapping[str, Any]) -> str:
    for label, value in _labelled(parts):
        try:
            _CallPickler(_Pieces(), True).dump(value)
        except Exception:
            return label
    return "The function, or a variable that it uses,"


def pack(parts: Mapping[str, Any], *, trust_guests: bool, inline_bytes: int) -> Parcel:
    """Pieces become files only where the whole is larger than `inline_bytes`."""
    written = _Pieces()
    pickler = _CallPickler(written, trust_guests)
    try:
        pickler.dump(parts)
        pickler.dump((dict(pickler.definitions), pickler.sources))
    except TooLarge as error:
        raise ValueError(str(error)) from None
    except Exception as error:
        raise pickle.PicklingError(f"{_culprit(parts)} cannot be pickled: {error}") from error

    parcel = Parcel([], {}, pickler.needs, own_modules(pickler.module_names), list(pickler.definitions))
    small_bytes = sum(len(piece) for piece in written.pieces if len(piece) < _LARGE_WRITE_BYTES)
    for piece in filter(None, written.pieces):
        if written.size <= inline_bytes or (len(piece) < _LARGE_WRITE_BYTES and small_bytes <= inline_bytes):
            parcel.pieces.append({"base64": base64.b64encode(piece).decode()})
        else:
            name = f"data/{hashlib.sha256(piece).hexdigest()[:32]}"
            parcel.files[name] = bytes(piece)
            parcel.pieces.append({"file": name})
        piece.clear()
    return parcel
