"""Probes for a load balancer or container runtime. They need no key."""

from typing import Literal

from fastapi import APIRouter

from app.api.dependencies import DatabaseDep
from app.api.problems import documented
from app.api.schemas import ResponseBody
from app.errors import Unavailable

router = APIRouter(tags=["health"])


class Health(ResponseBody):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_liveness() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", responses=documented(Unavailable))
def check_readiness(database: DatabaseDep) -> Health:
    """The process answers and reaches its database."""
    with database.read() as connection:
        connection.exec_driver_sql("SELECT version_num FROM alembic_version").all()
    return Health()
