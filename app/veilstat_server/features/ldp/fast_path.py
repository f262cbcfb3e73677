"""The fast path: reports from a sender that the route has already admitted bypass the framework.

Routing and dependencies cost more than counting a report and making it durable. Nothing rests on
what is remembered here: the commit checks the key again, and a request that is refused, which has
no effect, goes on to the route to be judged afresh.
"""

from collections.abc import Awaitable

from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilstat.core.errors import Forbidden, RateLimited, Unavailable, VeilstatError
from veilstat.dp.ldp.schemas import ReportBatch
from veilstat.dp.ldp.tally import shape
from veilstat_server.db.group_commit import GroupCommit
from veilstat_server.features.ldp.ingestion import Delivery, Sender
from veilstat_server.http.problems import problem_response

_REMEMBERED_SENDERS = 1000
_CROSS_ORIGIN = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-expose-headers", b"Retry-After"),
]
_HEADERS = [(b"content-type", b"application/json"), *_CROSS_ORIGIN]


class KnownSenders:
    """By the path and the Authorization header with which they came."""

    def __init__(self, max_body_size: int) -> None:
        self._max_body_size = max_body_size
        self._senders: dict[tuple[str, bytes | None], tuple[Sender, int]] = {}

    def remember(self, scope: Scope, sender: Sender) -> None:
        if len(self._senders) >= _REMEMBERED_SENDERS:
            self._senders.clear()
        report_size = shape(sender.collection.randomizer)[1] // 4 + 100
        largest_body = min(sender.largest_batch * report_size, self._max_body_size)
        if (headers := _unrepeated_headers(scope)) is not None:
            self._senders[scope["path"], headers.get(b"authorization")] = sender, largest_body

    def forget(self, path: str, headers: dict[bytes, bytes]) -> None:
        self._senders.pop((path, headers.get(b"authorization")), None)

    def find(self, path: str, headers: dict[bytes, bytes]) -> Sender | None:
        """None also for a body that only the route should read, as it may be too long."""
        sender, largest_body = self._senders.get((path, headers.get(b"authorization")), (None, 0))
        return sender if 0 < int(headers.get(b"content-length", 0)) <= largest_body else None


class ReportFastPath:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not scope["path"].endswith("/reports"):
            return await self._app(scope, receive, send)
        state, headers = scope["app"].state, _unrepeated_headers(scope)
        if headers is None:
            return await self._app(scope, receive, send)
        sender = state.known_senders.find(scope["path"], headers)
        if sender is None or not headers.get(b"content-type", b"").startswith(b"application/json"):
            return await self._app(scope, receive, send)

        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        try:
            address = state.addresses.pseudonym(scope)
            accepted = await _deliver(state.group_commit, sender, address, headers, messages)
        except (Forbidden, RateLimited, Unavailable) as refusal:  # a second try only adds load
            response = problem_response(refusal)
            response.raw_headers += _CROSS_ORIGIN
            return await response(scope, receive, send)
        except (VeilstatError, ValidationError):
            state.known_senders.forget(scope["path"], headers)

            async def receive_again() -> Message:
                return messages.pop(0) if messages else await receive()

            return await self._app(scope, receive_again, send)
        body = b'{"accepted":%d}' % accepted
        length = (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 200, "headers": [length, *_HEADERS]})
        return await send({"type": "http.response.body", "body": body})


def _unrepeated_headers(scope: Scope) -> dict[bytes, bytes] | None:
    """None if a header comes twice: the route reads the first, and a dict would keep the last."""
    headers = dict(scope["headers"])
    return headers if len(headers) == len(scope["headers"]) else None


def _deliver(
    group_commit: GroupCommit[Delivery, int],
    sender: Sender,
    address: bytes | None,
    headers: dict[bytes, bytes],
    messages: list[Message],
) -> Awaitable[int]:
    body = ReportBatch.model_validate_json(b"".join([part.get("body", b"") for part in messages]))
    key = headers.get(b"idempotency-key")
    retry_key = None if key is None else key.decode("latin-1")
    return group_commit.deliver(Delivery.of_reports(sender, body, retry_key, address))
