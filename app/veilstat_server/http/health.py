"""Probes for a load balancer or container runtime. They need no key."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from fastapi import APIRouter

from veilstat.core.errors import Unavailable
from veilstat.core.models import ResponseBody
from veilstat_server.db.database import Database
from veilstat_server.http.dependencies import DatabaseDep
from veilstat_server.http.problems import documented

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
async def check_readiness(database: DatabaseDep) -> Health:
    """The process answers and reaches its database."""
    probe = asyncio.get_running_loop().run_in_executor(_PROBES, _reach, database)
    try:
        await asyncio.wait_for(probe, _PATIENCE_SECONDS)
    except TimeoutError:
        raise Unavailable("The database does not answer. Try again shortly.") from None
    return Health()


def _reach(database: Database) -> None:
    with database.read() as connection:
        connection.exec_driver_sql("SELECT version_num FROM alembic_version").all()
