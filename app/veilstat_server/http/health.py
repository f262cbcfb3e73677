"""Probes for a load balancer or container runtime. They need no key."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from fastapi import APIRouter

from veilstat.core.errors import Unavailable
from veilstat.core.models import ResponseBody
from veilstat_server.db.database import Database
from veilstat_server.db.disk_space import require_room
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.settings import Settings

router = APIRouter(tags=["health"])

_PATIENCE_SECONDS = 4
# A thread of its own, or a replica whose threads are all busy with queries would seem to be down.
_PROBES = ThreadPoolExecutor(1, thread_name_prefix="readiness")


class Health(ResponseBody):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", responses=documented(Unavailable))
async def check_readiness(database: DatabaseDep, settings: SettingsDep) -> Health:
    """The process answers, reaches its database, and has room on its disk for paid results."""
    probe = asyncio.get_running_loop().run_in_executor(_PROBES, _probe, database, settings)
    try:
        await asyncio.wait_for(probe, _PATIENCE_SECONDS)
    except TimeoutError:
        raise Unavailable("The database does not answer. Try again shortly.") from None
    return Health()


def _probe(database: Database, settings: Settings) -> None:
    require_room(settings)
    with database.read() as connection:
        connection.exec_driver_sql("SELECT version_num FROM alembic_version").all()
