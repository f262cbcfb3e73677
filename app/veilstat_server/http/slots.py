"""Shares a process's capacity for one kind of work between clients."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    """Anybody may take the `shared` slots. The `reserved` ones are for clients that hold none.

    A slot that comes free goes to the waiting client that holds the fewest.
    """

    def __init__(self, *, shared: int, reserved: int) -> None:
        self._shared, self._total = shared, shared + reserved
        self._held: Counter[str] = Counter()
        self._waiting: dict[asyncio.Future[None], str] = {}  # in order of arrival

    @property
    def in_use(self) -> int:
        return self._held.total()

    @asynccontextmanager
    async def held_by(self, client_id: str) -> AsyncIterator[None]:
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting[granted] = client_id
        self._grant()
        try:
            await asyncio.shield(granted)
            yield
        finally:
            if self._waiting.pop(granted, None) is None:
                self._held -= Counter([client_id])
                self._grant()

    def _grant(self) -> None:
        while self._waiting:
            first = min(self._waiting, key=lambda waiter: self._held[self._waiting[waiter]])
            client_id = self._waiting[first]
            if self.in_use >= (self._shared if self._held[client_id] else self._total):
                return
            del self._waiting[first]
            self._held[client_id] += 1
            first.set_result(None)
