"""One log line and one count for each request, and the last stop for an unexpected exception."""

import asyncio
import time

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilstat.core.errors import Unavailable, VeilstatError
from veilstat_server.http.problems import problem_response
from veilstat_server.http.request_metrics import request_timer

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
        except asyncio.CancelledError:  # a shutdown has run out of patience
            if status is None:
                stopping = Unavailable("The service is stopping. Try again shortly.")
                await problem_response(stopping)(scope, receive, note_status)
            raise
        except Exception:
            log.exception("request_failed")
            if status is None:
                failure = VeilstatError("Something went wrong. The service's log says where.")
                await problem_response(failure)(scope, receive, note_status)
        seconds, operation = time.perf_counter() - started, _operation(scope, status)
        request_timer(operation, status or 0).observe(seconds)
        # Only clients are logged: the times of devices' reports could tell who sent them.
        if caller := scope.get("state", {}).get("caller"):
            log.info(
                "request",
                operation=operation,
                client=caller.name,
                status=status,
                milliseconds=round(1000 * seconds, 1),
            )


def _operation(scope: Scope, status: int | None) -> str:
    if route := scope.get("route"):
        return str(route.name)
    # Most reports are answered before routing: see veilstat_server.features.ldp.device_routes.
    return "add_reports" if status != 404 and scope["path"].endswith("/reports") else "other"
