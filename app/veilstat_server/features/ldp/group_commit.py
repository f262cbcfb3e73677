"""Group commit: requests that arrive during one write to the disk share the next."""

import asyncio

from veilstat_server.db.database import Database
from veilstat_server.features.ldp.ingestion import Delivery, ingest

_LARGEST_GROUP = 2000


class GroupCommit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[tuple[Delivery, asyncio.Future[int]]] = []
        self._writer: asyncio.Task[None] | None = None

    def deliver(self, delivery: Delivery) -> asyncio.Future[int]:
        """Resolves to the number of reports once they are durable, or to the refusal."""
        acknowledgement: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._waiting.append((delivery, acknowledgement))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return acknowledgement

    async def _write(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:_LARGEST_GROUP], self._waiting[_LARGEST_GROUP:]
            outcomes: list[int | Exception]
            try:
                deliveries = [delivery for delivery, _ in group]
                outcomes = [*await asyncio.to_thread(ingest, self._database, deliveries)]
            except Exception as failure:
                outcomes = [failure] * len(group)
            for (_, acknowledgement), outcome in zip(group, outcomes, strict=True):
                if acknowledgement.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    acknowledgement.set_exception(outcome)
                else:
                    acknowledgement.set_result(outcome)
