"""The base of every route: its client's turn, and a limit on the body's size."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any

from fastapi import Request, Response, params
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ByteSize
from starlette.types import Message, Receive, Scope, Send

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.core.validation import invalid
from veilstat_server.db.disk_space import free_reserve_if_full
from veilstat_server.http.admission import Admission, Lane, Turn, declared_lanes
from veilstat_server.http.long_json import load_json
from veilstat_server.settings import Settings

_MOST_FILES = 1000
_SILENCE_SECONDS = 600
_LONG_BODY_BYTES = 2**14
_BYTES_FOR_A_LIST = 32  # of the limit: an empty one is 2 bytes to send, and 64 to hold


class _Request(Request):
    def __init__(self, scope: Scope, receive: Receive, route: APIRoute) -> None:
        super().__init__(scope, receive)
        self._route = route

    def form(self, **limits: Any) -> Any:
        """Each file may come with a field of its own, besides those for the whole upload."""
        return super().form(max_files=_MOST_FILES, max_fields=_MOST_FILES + 100, **limits)

    async def json(self) -> Any:
        """FastAPI validates on the event loop, so a long body reaches it as a finished model."""
        body = await self.body()
        if len(body) < _LONG_BODY_BYTES:
            return load_json(body)
        return await run_in_threadpool(self._validated, body)

    def _validated(self, body: bytes) -> Any:
        most = self.app.state.settings.max_body_size // _BYTES_FOR_A_LIST
        if body.count(b"[") + body.count(b"{") > most:
            raise TooLarge(
                f"The body has over {most:,} lists and objects. Send fewer, or ask the operator to "
                "raise VEILSTAT_MAX_BODY_SIZE."
            )
        value = load_json(body)
        if field := self._route.body_field:
            value, faults = field.validate(value, loc=("body",))
            if faults:
                raise invalid(RequestValidationError(faults))
        return value


class LimitedRoute(APIRoute):
    """Uploads go to disk and may be large; any other body is held in memory."""

    largest_body: ByteSize | None = None
    """In place of the operator's limits."""

    async def admit(self, request: Request) -> None:
        """Runs before a byte of the body is read. For a client, it sets `request.state.caller`."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A request is open until its reply is sent, which may wait for a job or a slow reader.
        with ExitStack() as scope["veilstat.until_sent"]:
            await super().handle(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        is_upload = self.body_field and isinstance(self.body_field.field_info, params.Form)

        async def handle_within_limits(request: Request) -> Response:
            await self.admit(request)
            settings: Settings = request.app.state.settings
            limit = settings.max_upload_size if is_upload else settings.max_body_size
            limit = self.largest_body or limit
            _check_size(int(request.headers.get("content-length", 0)), limit)
            if (caller := getattr(request.state, "caller", None)) is None:
                return await handle(self._limited(request, limit))

            admission: Admission = request.app.state.admission
            request.scope["veilstat.until_sent"].enter_context(admission.opened(caller.id))
            usual = Lane.READS if request.method == "GET" else Lane.CHANGES
            lane = declared_lanes.get(self.endpoint, Lane.UPLOADS if is_upload else usual)
            # The body is not read until then, so a waiting request takes next to no memory.
            async with admission.turn(caller.id, lane) as turn:
                if request.method == "DELETE":
                    await run_in_threadpool(free_reserve_if_full, settings)
                return await handle(self._limited(request, limit, turn))

        return handle_within_limits

    def _limited(self, request: Request, limit: ByteSize, turn: Turn | None = None) -> Request:
        received = 0

        async def receive() -> Message:
            nonlocal received
            message = await _next_part(request)
            received += len(message.get("body", b""))
            _check_size(received, limit)
            if turn and message["type"] == "http.request" and not message.get("more_body"):
                turn.watch(request.receive)
            return message

        return _Request(request.scope, receive, self)


async def _next_part(request: Request) -> Message:
    """A line that has died in silence must not keep its client's turn for ever."""
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            return await request.receive()
    except TimeoutError:
        raise InvalidRequest(
            f"No more of the body came for {_SILENCE_SECONDS} seconds. Send the request again."
        ) from None


def _check_size(size: int, limit: ByteSize) -> None:
    if size > limit:
        raise TooLarge(f"The body is over this route's limit of {limit.human_readable()}.")
