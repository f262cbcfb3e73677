"""One log line for each request, and the last stop for an unexpected exception."""

import time

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem_response
from app.errors import VeilstatError

log = structlog.get_logger()


class RequestLog:
    """Logs the operation's name and never the address or path, which can identify a person."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), None

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        except Exception:
            log.exception("request_failed")
            if status is None:
                failure = VeilstatError("Something went wrong. The service's log says where.")
                await problem_response(failure)(scope, receive, note_status)
        # Only clients are logged: the times of devices' reports could tell who sent them.
        if caller := scope.get("state", {}).get("caller"):
            log.info(
                "request",
                operation=scope["route"].name,
                client=caller.name,
                status=status,
                milliseconds=round(1000 * (time.perf_counter() - started), 1),
            )
