"""HTTP with retries that can never repeat an effect."""

import secrets
import time
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from veilstat_client.errors import Unreachable, refusal_from

Json = dict[str, Any]

_PASSING_FAULTS = frozenset({502, 503, 504})
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 60.0

_trusted_certificates = cache(httpx.create_ssl_context)  # slow to load


def path(*segments: str | int) -> str:
    """A route under /v1, with each segment escaped."""
    return "/v1/" + "/".join(quote(str(segment), safe="") for segment in segments)


def given(**fields: Any) -> Json:
    """The fields that are not None, so that the service applies its own defaults."""
    return {name: value for name, value in fields.items() if value is not None}


def once(idempotency_key: str | None = None) -> dict[str, str]:
    """Headers that make a POST safe to retry."""
    return {"Idempotency-Key": idempotency_key or secrets.token_hex(16)}


class Transport:
    def __init__(self, url: str, key: str | None, *, timeout: float, retries: int) -> None:
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            verify=_trusted_certificates(),
            timeout=httpx.Timeout(timeout, connect=10),
        )
        self._retries = retries

    def request(
        self, method: str, route: str, *, headers: Mapping[str, str] | None = None, **options: Any
    ) -> httpx.Response:
        """Takes httpx's options. Raises a `VeilstatError` unless the reply is a success."""
        repeatable = method in ("GET", "PUT") or "Idempotency-Key" in (headers or {})
        attempt = 0
        while True:
            is_last, pause = attempt == self._retries, _FIRST_PAUSE_SECONDS * 2**attempt
            try:
                response = self.http.request(method, route, headers=headers, **options)
            except httpx.TransportError as error:
                if is_last or not (repeatable or isinstance(error, _NEVER_SENT)):
                    raise Unreachable(f"No reply from {self.http.base_url}: {error}") from error
            else:
                if response.is_success:
                    return response
                status = response.status_code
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


class Resource:
    """A group of related routes."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
