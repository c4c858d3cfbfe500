"""The variables that the client shares with the CLI, with the same defaults."""

from __future__ import annotations

import os
import re

import httpx

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?)?b?")


def _variable(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def api_url(given: str | None) -> str:
    """Without a login, a query or a trailing slash. An error never repeats it, since it may hold a password."""
    refusal = ValueError(f"{'url' if given else 'BATON_URL'} must be a URL such as http://127.0.0.1:8080.")
    try:
        url = httpx.URL(given or _variable("BATON_URL", "http://127.0.0.1:8080"))
    except httpx.InvalidURL:
        raise refusal from None
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise refusal
    return f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode().partition('?')[0].rstrip('/')}"


def bearer_token(given: str | None) -> str:
    token = given.strip() if given else _variable("BATON_TOKEN")
    if not re.fullmatch(r"[!-~]*", token):
        raise ValueError(f"{'token' if given else 'BATON_TOKEN'} must be printable ASCII without spaces.")
    return token


def seconds(name: str, default: str) -> float:
    text = _variable(name, default)
    try:
        if 0.001 <= float(text) <= 2_147_483:
            return float(text)
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number of seconds from 0.001 to 2147483, not {text!r}.")


def max_project_bytes() -> int:
    text = _variable("BATON_MAX_PROJECT_SIZE", "500MiB")
    match = _SIZE.fullmatch(text.lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size <= 0:
        raise ValueError(f"BATON_MAX_PROJECT_SIZE must be a size such as 1048576, 500MiB or 2GiB, not {text!r}.")
    return size
