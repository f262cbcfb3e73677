"""The base of every route: a limit on the body's size."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response, params
from fastapi.routing import APIRoute
from pydantic import ByteSize
from starlette.types import Message

from veilstat.core.errors import TooLarge
from veilstat_server.settings import Settings

_MOST_FILES = 1000


class _Request(Request):
    def form(self, **limits: Any) -> Any:
        """Each file may come with a field of its own, besides those for the whole upload."""
        return super().form(max_files=_MOST_FILES, max_fields=_MOST_FILES + 100, **limits)


class LimitedRoute(APIRoute):
    """Uploads go to disk and may be large; any other body is held in memory."""

    async def admit(self, request: Request) -> None:
        """Runs before a byte of the body is read."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        is_upload = self.body_field and isinstance(self.body_field.field_info, params.Form)

        async def handle_within_limit(request: Request) -> Response:
            await self.admit(request)
            settings: Settings = request.app.state.settings
            limit = settings.max_upload_size if is_upload else settings.max_body_size
            return await handle(_limited(request, limit))

        return handle_within_limit


def _limited(request: Request, limit: ByteSize) -> Request:
    def check(size: int) -> None:
        if size > limit:
            raise TooLarge(f"The body is over this route's limit of {limit.human_readable()}.")

    check(int(request.headers.get("content-length", 0)))
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return _Request(request.scope, receive)
