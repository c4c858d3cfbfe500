"""A call's name and settings, as lists and `baton compare` show them."""

from __future__ import annotations

import functools
import inspect
import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .worker.plain import NOT_PLAIN, plain

# The API allows 200 UTF-16 units, and a character can take two.
_LONGEST_NAME = 100
_LARGEST_CONFIG = 16 * 1024
_CREDENTIAL = re.compile(r"(^|_)(token|key|apikey|secret|password|passwd|credentials?|auth)$", re.IGNORECASE)


def _one_line(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."


def new_group() -> str:
    """Named after the script, if there is one."""
    script = os.path.basename(getattr(sys.modules["__main__"], "__file__", None) or "")
    stem = re.sub(r"[^\w.-]", "-", script.removesuffix(".py"))[:40]
    return f"{stem if stem[:1].isalnum() else 'executor'}-{secrets.token_hex(4)}"


def function_name(function: Callable[..., object]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return _one_line(str(getattr(function, "__name__", type(function).__name__)).strip("<>")) or "call"


def _by_name(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, object]]:
    """The arguments that were given, and the defaults of the others."""
    while isinstance(function, functools.partial):
        args, kwargs = [*function.args, *args], {**function.keywords, **kwargs}
        function = function.func
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    names += [f"arg{number}" for number in range(len(names) + 1, len(args) + 1)]
    given = {**dict(zip(names, args)), **kwargs}
    left_out = [each for each in parameters if each.name not in given and each.default is not each.empty]
    return given, {each.name: each.default for each in left_out}


def _without_credentials(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _without_credentials(item)
        for name, item in value.items()
        if not (isinstance(item, str) and _CREDENTIAL.search(name))
    }


def _words(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        if isinstance(value, dict):
            words += _words(value)
        elif not isinstance(value, list):
            words.append(f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}")
    return words


def describe(function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, str]:
    """The request's `name` and `training_config_json`."""
    given, defaults = _by_name(function, args, kwargs)
    # With the defaults, a call that leaves a setting out can be compared with one that gives it.
    shown = plain({**given, **defaults})
    settings = {} if shown is NOT_PLAIN else _without_credentials(shown)
    try:
        config = json.dumps(settings)
        words = _words({name: value for name, value in settings.items() if name in given})
    except ValueError:
        # An integer has more digits than Python will print.
        config, words = "{}", []
    return {
        "name": _one_line(" ".join([function_name(function), *words])),
        "training_config_json": config if len(config) <= _LARGEST_CONFIG else "{}",
    }
