"""Reads and writes with ETags, so that one edit cannot silently undo another."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx

from veilstat_client.errors import PreconditionFailed, Refusal
from veilstat_client.transport import Json, Transport

_RETRIES = 10


class Tagged(dict[str, Any]):
    """A policy or a budget. Pass its `etag` as `if_match` when you save a change to it."""

    def __init__(self, response: httpx.Response) -> None:
        super().__init__(response.json())
        self.etag: str = response.headers["ETag"]


def read(transport: Transport, route: str) -> Tagged:
    return Tagged(transport.request("GET", route))


def replace(transport: Transport, route: str, body: object, if_match: str | None) -> Tagged:
    headers = {} if if_match is None else {"If-Match": if_match}
    return Tagged(transport.request("PUT", route, json=body, headers=headers))


def edit(
    transport: Transport,
    route: str,
    change: Callable[[Json], Json],
    *,
    absent: type[Refusal],
    if_match: str | None = None,
) -> Tagged:
    """Saves `change` of what is there, and starts again if somebody else came in between.

    `absent` is the refusal that says that there is nothing yet. `change` is then given `{}`.
    With `if_match`, the caller has read it already, and a change since then is an error.
    """

    def attempt() -> Tagged:
        present, headers = Json(), {"If-None-Match": "*"}
        with suppress(absent):
            present = tagged = read(transport, route)
            headers = {"If-Match": tagged.etag}
        if if_match is not None:
            headers = {"If-Match": if_match}
        return Tagged(transport.request("PUT", route, json=change(present), headers=headers))

    for _ in range(_RETRIES if if_match is None else 0):
        with suppress(PreconditionFailed):
            return attempt()
    return attempt()
