"""Each client's own limits: on its open requests, and on how many of a kind run at once.

Whether a request waits here or is refused depends on its own client's requests alone.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from starlette.types import Receive

from veilstat.core.errors import RateLimited, VeilstatError
from veilstat_server.settings import Settings

_Endpoint = TypeVar("_Endpoint", bound=Callable[..., Any])


class Lane(Enum):
    """A client's requests wait only behind those in the same lane."""

    QUERIES = auto()
    SPARK_QUERIES = auto()
    PLANS = auto()
    UPLOADS = auto()
    READS = auto()
    CHANGES = auto()


declared_lanes: dict[Callable[..., Any], Lane] = {}


def in_lane(lane: Lane) -> Callable[[_Endpoint], _Endpoint]:
    """For a route's function, if its method and body do not say what kind of work it is."""

    def declare(endpoint: _Endpoint) -> _Endpoint:
        declared_lanes[endpoint] = lane
        return endpoint

    return declare


class CallerGone(VeilstatError):
    """Only the log and the metrics see this status, which nginx gives the same meaning."""

    status, code, title = 499, "caller_gone", "The caller hung up"


class Admission:
    """One serving process's counts."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: Counter[str] = Counter()
        self._lanes: WeakValueDictionary[tuple[str, Lane], asyncio.Semaphore]
        self._lanes = WeakValueDictionary()

    @contextmanager
    def opened(self, client_id: str) -> Iterator[None]:
        if self._open[client_id] >= (most := self._settings.max_open_requests):
            raise RateLimited(
                f"You already have {most} requests running or waiting, which is the limit. "
                "Send fewer at once.",
                retry_after_seconds=1,
            )
        self._open[client_id] += 1
        try:
            yield
        finally:
            self._open[client_id] -= 1

    @asynccontextmanager
    async def turn(self, client_id: str, lane: Lane) -> AsyncIterator["Turn"]:
        turn = Turn(lambda lane: self._places(client_id, lane))
        token = current_turn.set(turn)
        try:
            await turn.move_to(lane)
            yield turn
        finally:
            current_turn.reset(token)
            turn.end()

    def _places(self, client_id: str, lane: Lane) -> asyncio.Semaphore:
        most = self._settings.max_running_requests
        if lane is Lane.PLANS:  # they are Python, so more at once would end no sooner
            most = min(most, 2)
        return self._lanes.setdefault((client_id, lane), asyncio.Semaphore(most))


class Turn:
    """One request's place in a lane."""

    def __init__(self, places_in: Callable[[Lane], asyncio.Semaphore]) -> None:
        self._places_in = places_in
        self._place: asyncio.Semaphore | None = None
        self._watcher: asyncio.Task[None] | None = None
        self.is_abandoned = False

    async def move_to(self, lane: Lane) -> None:
        self._leave()
        places = self._places_in(lane)
        await places.acquire()
        self._place = places

    def watch(self, receive: Receive) -> None:
        """Call once the whole body is read: the only message left is that the caller has gone."""

        async def wait() -> None:
            self.is_abandoned = (await receive())["type"] == "http.disconnect"

        self._watcher = asyncio.create_task(wait())

    def end(self) -> None:
        self._leave()
        if self._watcher:
            self._watcher.cancel()

    def _leave(self) -> None:
        if place := self._place:
            self._place = None
            place.release()


current_turn: ContextVar[Turn | None] = ContextVar("turn", default=None)


def drop_if_abandoned() -> None:
    """Call before a charge or long work, from the request's task or any of its threads."""
    if (turn := current_turn.get()) and turn.is_abandoned:
        raise CallerGone("The request was dropped, and nothing was charged.")
