"""Finds the source of the user's own modules that a call needs. Installed packages are the worker's to have."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

_NEVER_OWN = {"__main__", "baton_grid", "cloudpickle"}


class OwnModule(NamedTuple):
    # The folder on sys.path that it was found in, and its file's path from there.
    root: Path
    path: str
    source: bytes


@functools.cache
def _holds_installed_packages(folder: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return (
        folder.resolve().is_relative_to(standard)
        or not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)
        or (folder.resolve() != Path(sys.path[0]).resolve() and any(folder.glob("*.dist-info")))
    )


def _roots_of(top: str) -> list[Path]:
    """Where a top-level module or package of the user's lies. A namespace package can be in several places."""
    if top in _NEVER_OWN:
        return []
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    places = spec.submodule_search_locations or ([spec.origin] if spec.has_location and spec.origin else [])
    roots = [Path(os.path.abspath(place)).parent for place in places]
    return [root for root in roots if not _holds_installed_packages(root)]


@functools.lru_cache(maxsize=4096)
def _read(path: Path, package: str, _version: tuple[int, int]) -> tuple[bytes, list[str]]:
    """A file's bytes, and all that it may import, also inside its functions."""
    source, names = path.read_bytes(), []
    # The worker reports such a fault, if the module is ever imported.
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):
                    base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{base}.{alias.name}" for alias in node.names]
    return source, names


def _loaded_below(top: str) -> Iterator[tuple[str, str]]:
    for name, module in sys.modules.copy().items():
        if name.startswith(f"{top}."):
            yield name, str(getattr(module, "__file__", ""))


def uses_baton(module: types.ModuleType) -> bool:
    """Whether it is a module of the user's that has imported Baton's client, which a worker need not have."""
    origins = (
        value.__name__ if issubclass(type(value), types.ModuleType) else value.__module__
        for value in list(vars(module).values())
        if issubclass(type(value), (types.ModuleType, type))
    )
    is_own = bool(_roots_of(module.__name__.partition(".")[0]))
    return is_own and any(str(origin).partition(".")[0] == "baton_grid" for origin in origins)


def own_modules(names: Iterable[str]) -> list[OwnModule]:
    """The user's modules among these, with those that they import. A name may go on with an attribute's."""
    found: list[OwnModule] = []
    roots: dict[str, list[Path]] = {}
    waiting, seen = list(names), set()
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        if top not in roots:
            roots[top] = _roots_of(top)
            loaded = dict(_loaded_below(top)) if roots[top] else {}
            if any(file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)) for file in loaded.values()):
                # Half of a compiled package would only hide the worker's whole one.
                roots[top] = []
            # A package may have loaded them by names that it computes.
            waiting += loaded
        waiting.append(parent)
        stem = name.replace(".", "/")
        for root in roots[top]:
            for path, package in ((f"{stem}/__init__.py", name), (f"{stem}.py", parent)):
                if (root / path).is_file():
                    stat = (root / path).stat()
                    source, imports = _read(root / path, package, (stat.st_mtime_ns, stat.st_size))
                    found.append(OwnModule(root, path, source))
                    waiting += imports
    return found
