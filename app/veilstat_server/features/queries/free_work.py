"""Plans and rehearsals cost no budget, so they must not crowd out what is paid for."""

from collections.abc import Callable

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from veilstat_server.auth.access import Caller
from veilstat_server.http.admission import drop_if_abandoned
from veilstat_server.http.long_json import dump_json
from veilstat_server.http.slots import Slots

_SLOTS = Slots(shared=2, reserved=2)


async def reply_in_turn(caller: Caller, work: Callable[[], BaseModel | Response]) -> Response:
    """The reply is written in the same thread, since it may be long."""

    def reply() -> Response:
        if isinstance(made := work(), Response):
            return made
        return Response(dump_json(made), media_type="application/json")

    async with _SLOTS.held_by(caller.id):
        drop_if_abandoned()
        return await run_in_threadpool(reply)
