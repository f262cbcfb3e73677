"""Group commit: what arrives during one write to the disk shares the next."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LARGEST_GROUP = 2000


class GroupCommit(Generic[_Item, _Result]):
    """`write` commits a group in one transaction, and gives each item's result or refusal.

    Use an instance either from the event loop or from threads.
    """

    def __init__(self, write: Callable[[list[_Item]], Sequence[_Result | Exception]]) -> None:
        self._write = write
        self._waiting: deque[tuple[_Item, Future[_Result] | asyncio.Future[_Result]]] = deque()
        self._task: asyncio.Task[None] | None = None
        self._leading = threading.Lock()

    def deliver(self, item: _Item) -> asyncio.Future[_Result]:
        """From the event loop. Resolves once the item is durable, or to its refusal."""
        outcome: asyncio.Future[_Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, outcome))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._write_all())
        return outcome

    def commit(self, item: _Item) -> _Result:
        """From a thread, which writes for all that wait, unless another has written for it."""
        outcome: Future[_Result] = Future()
        self._waiting.append((item, outcome))
        with self._leading:
            while not outcome.done():
                self._write_group()()
        return outcome.result()

    async def _write_all(self) -> None:
        while self._waiting:
            (await asyncio.to_thread(self._write_group))()

    def _write_group(self) -> Callable[[], None]:
        """Returns the step that tells the senders, which for the event loop must run on it."""
        group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP))]
        try:
            results = self._write([item for item, _ in group])
        except Exception as failure:
            results = [failure] * len(group)

        def acknowledge() -> None:
            for (_, outcome), result in zip(group, results, strict=True):
                if outcome.cancelled():
                    continue
                if isinstance(result, Exception):
                    outcome.set_exception(result)
                else:
                    outcome.set_result(result)

        return acknowledge
