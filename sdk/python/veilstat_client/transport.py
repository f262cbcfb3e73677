"""HTTP with retries that can never repeat an effect."""

import json
import secrets
import ssl
import time
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from veilstat_client.errors import Unauthorized, Unreachable, refusal_from

Json = dict[str, Any]

PATIENT = httpx.Timeout(None, connect=10)
"""For calls that take time in proportion to the data, which no one limit would suit."""

_PASSING_FAULTS = frozenset({502, 503, 504})
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 60.0

_trusted_certificates = cache(httpx.create_ssl_context)  # slow to load
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody; plain HTTP needs none


def path(*segments: str | int) -> str:
    """A route under /v1, with each segment escaped."""
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def given(**fields: Any) -> Json:
    """The fields that are not None, so that the service applies its own defaults."""
    return {name: value for name, value in fields.items() if value is not None}


def once(idempotency_key: str | None = None) -> dict[str, str]:
    """Headers that make a POST safe to retry."""
    return {"Idempotency-Key": idempotency_key or secrets.token_hex(16)}


def to_json(body: object) -> str:
    """Also takes dates, NumPy's and pandas' numbers and arrays, and Shapely's shapes.

    NaN and infinity are sent, since the service's refusal names the field that holds them.
    """
    return json.dumps(body, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> object:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set | range):
        return list(value)
    if hasattr(value, "__geo_interface__"):
        return value.__geo_interface__
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url.strip())).scheme in ("http", "https") and parsed.host:
            return parsed
    raise Unreachable(f"{url!r} is not an address such as http://127.0.0.1:8000.")


def certificates(url: httpx.URL) -> ssl.SSLContext:
    return _trusted_certificates() if url.scheme == "https" else _NO_CERTIFICATES


def authorization(key: str | None) -> dict[str, str]:
    """Checked here, since httpx would quote a faulty key in its error."""
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise _unauthorized("The key holds a character that no key has. Copy it again.")
    return {"Authorization": f"Bearer {key}"} if key else {}


def _unauthorized(detail: str) -> Unauthorized:
    return Unauthorized(detail, status=401, code="unauthorized")


class Transport:
    def __init__(
        self, url: str, key: str | httpx.Auth | None, *, timeout: float, retries: int
    ) -> None:
        base_url = address(url)
        self.http = httpx.Client(
            base_url=base_url,
            headers=None if isinstance(key, httpx.Auth) else authorization(key),
            auth=key if isinstance(key, httpx.Auth) else None,
            verify=certificates(base_url),
            timeout=httpx.Timeout(timeout, connect=10),
        )
        self._retries = retries

    def request(
        self, method: str, route: str, *, headers: Mapping[str, str] | None = None, **options: Any
    ) -> httpx.Response:
        """Takes httpx's options. Raises a `VeilstatError` unless the reply is a success."""
        repeatable = method in ("GET", "PUT") or "Idempotency-Key" in (headers or {})
        if "json" in options:
            options["content"] = to_json(options.pop("json"))
            headers = {"Content-Type": "application/json", **(headers or {})}
        attempt = 0
        while True:
            is_last, pause = attempt == self._retries, _FIRST_PAUSE_SECONDS * 2**attempt
            try:
                response = self.http.request(method, route, headers=headers, **options)
            except httpx.TransportError as error:
                if is_last or not (repeatable or isinstance(error, _NEVER_SENT)):
                    raise self._unreachable(error) from error
            else:
                if response.is_success:
                    return response
                status = response.status_code
                if status == 401 and "Authorization" not in response.request.headers:
                    raise _unauthorized(
                        "No key was given. Set VEILSTAT_KEY to yours. Where the service has "
                        "single sign-on, run `veilstat login`."
                    )
                if is_last or not (status == 429 or (repeatable and status in _PASSING_FAULTS)):
                    raise refusal_from(response)
                asked = response.headers.get("Retry-After", "")
                pause = int(asked) if asked.isdigit() else pause
            time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            attempt += 1

    def json(self, method: str, route: str, **options: Any) -> Json:
        body: Json = self.request(method, route, **options).json()
        return body

    def pages(self, route: str, field: str, **params: Any) -> Iterator[Json]:
        """Every item of a paged list, fetched as it is needed."""
        before = None
        while True:
            page = self.json("GET", route, params=given(before=before, **params))
            yield from page[field]
            if (before := page["next"]) is None:
                return

    def _unreachable(self, error: httpx.TransportError) -> Unreachable:
        message = f"No reply from {self.http.base_url}: {str(error).rstrip('.')}."
        if isinstance(error, httpx.ConnectError):
            message += " Is `veilstat serve` running, and is this its address (VEILSTAT_URL)?"
        return Unreachable(message)


class Resource:
    """A group of related routes."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
