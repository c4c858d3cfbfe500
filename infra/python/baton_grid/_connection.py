"""Requests to one API, repeated while it is away."""

from __future__ import annotations

import itertools
import json
import logging
import math
import os
import random
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import httpx

from . import _settings
from ._errors import ApiError, BatonError, Unreachable
from ._tls import tls_fault, trusted_authorities

T = TypeVar("T")

log = logging.getLogger("baton_grid")

_TRY_AGAIN = (408, 502, 503, 504)
# The global generator is the user's, who may have seeded it.
_jitter = random.Random()


def segment(text: str) -> str:
    """Text as one part of a URL's path. Bare dots would be read as a step up."""
    quoted = quote(text, safe="", errors="surrogateescape")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E")


def _query_text(query: Mapping[str, Any]) -> str:
    """Not left to httpx, which refuses a file's name that is not UTF-8."""
    given = {name: str(v).lower() if isinstance(v, bool) else v for name, v in query.items() if v is not None}
    return f"?{urlencode(given, doseq=True, errors='surrogateescape', quote_via=quote)}" if given else ""


class Connection:
    def __init__(self, url: str | None, token: str | None, retry_seconds: float, first_contact_seconds: float) -> None:
        self.url = _settings.api_url(url)
        self._token = _settings.bearer_token(token)
        self._retry_seconds = retry_seconds
        self._first_contact_seconds = min(first_contact_seconds, retry_seconds)
        self._connect_seconds = _settings.seconds("BATON_CONNECT_TIMEOUT_SECONDS", "5")
        self._stall_seconds = _settings.seconds("BATON_STALL_TIMEOUT_SECONDS", "20")
        self._has_answered = False
        self._clients: dict[int, httpx.Client] = {}
        self._making_client = threading.Lock()

    def close(self) -> None:
        client = self._clients.pop(os.getpid(), None)
        if client:
            client.close()

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        server_wait: float = 0,
        deadline: float = math.inf,
    ) -> Iterator[httpx.Response]:
        """One try. Raises unless the answer is a success, and Unreachable if it breaks off while it is read.

        `server_wait` is how long the server may work before it answers. `deadline` is on the monotonic clock.
        """
        left = max(deadline - time.monotonic(), 0.001)
        timeout = httpx.Timeout(min(self._stall_seconds + server_wait, left), connect=min(self._connect_seconds, left))
        client = self._client()
        request = client.build_request(
            method, self.url + path + _query_text(query or {}), content=body, headers=headers, timeout=timeout
        )
        try:
            with closing(client.send(request, stream=True)) as response:
                self._has_answered = True
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except httpx.TransportError as error:
            raise self._failure(error) from None

    def retrying(self, work: Callable[[bool], T], *, patient: bool = False, deadline: float = math.inf) -> T:
        """Repeats `work(is_retry)`, which must be safe to repeat, while it raises Unreachable.

        A patient call outlasts any outage, until its deadline.
        """
        first_failure = math.inf
        for tries in itertools.count(1):
            try:
                return work(tries > 1)
            except Unreachable as error:
                now = time.monotonic()
                first_failure = min(first_failure, now)
                if now >= min(first_failure + self._patience(patient), deadline):
                    raise
                # One failure may be no more than an idle connection that the server had closed.
                if tries == 2:
                    log.warning("%s Retrying...", error)
            time.sleep(min(0.025 * 2 ** min(tries, 6), 1) * _jitter.uniform(0.5, 1))
        raise AssertionError("the count has no end")

    def call_once(self, method: str, path: str, **options: Any) -> Any:
        """The JSON answer, or None if it has no body. Takes the options of `open`."""
        with self.open(method, path, **options) as response:
            return self.parse(response.read() or b"null")

    def call(self, method: str, path: str, *, already_done: int | None = None, **options: Any) -> Any:
        """`call_once`, repeated. On a retry, the status `already_done` shows that only the answer had been lost."""

        def attempt(is_retry: bool) -> Any:
            try:
                return self.call_once(method, path, **options)
            except ApiError as error:
                if is_retry and error.status == already_done:
                    return None
                raise

        return self.retrying(attempt)

    def parse(self, text: bytes) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            message = f"{self.url} did not answer in JSON. Is that Baton's address?"
            raise ApiError(200, "unexpected_answer", message) from None

    def _patience(self, patient: bool) -> float:
        if not self._has_answered:
            return self._first_contact_seconds
        return math.inf if patient else self._retry_seconds

    def _client(self) -> httpx.Client:
        """One for each process: a forked child that shared its parent's sockets would read its answers."""
        pid = os.getpid()
        if pid not in self._clients:
            with self._making_client:
                if pid not in self._clients:
                    self._clients[pid] = self._new_client()
        return self._clients[pid]

    def _new_client(self) -> httpx.Client:
        headers = {"accept-encoding": "identity", "content-type": "application/json"}
        if self._token:
            headers["authorization"] = f"Bearer {self._token}"
        client = httpx.Client(
            headers=headers,
            verify=trusted_authorities() if self.url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # Each wait holds a connection, and must not keep other threads from theirs.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=4),
            # As with the CLI, no proxy and no .netrc.
            trust_env=False,
        )
        weakref.finalize(self, client.close).atexit = False
        return client

    def _failure(self, error: httpx.TransportError) -> BatonError:
        fault = tls_fault(error)
        if fault:
            return BatonError(f"No secure connection to {self.url}: {fault}.")
        if isinstance(error, httpx.LocalProtocolError):
            return BatonError(f"The request cannot be sent: {error}.")
        cause = "no answer in time" if isinstance(error, httpx.TimeoutException) else str(error).rstrip(".")
        if isinstance(error, httpx.ConnectError) and "refused" in cause:
            cause = "nothing is listening there"
        return Unreachable(f"Cannot reach Baton at {self.url}: {cause or 'the connection broke'}.")

    def _refusal(self, response: httpx.Response) -> BatonError:
        location = response.headers.get("location")
        hint = f"It points to {location}." if location else "Is that Baton's address?"
        try:
            error = json.loads(next(response.iter_bytes(2**16), b""))["error"]
            code, message = error["code"], error["message"]
        except (ValueError, LookupError, TypeError):
            # It came from a proxy or another server, or answers a HEAD.
            code = "unexpected_answer"
            message = f"{self.url} answered {response.status_code} {response.reason_phrase}. {hint}"
        if response.status_code in _TRY_AGAIN:
            return Unreachable(message)
        return ApiError(response.status_code, code, message)
