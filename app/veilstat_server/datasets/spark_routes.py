"""Registering tables that stay on Spark."""

from veilstat.core.errors import ClusterFailed, Conflict, Unavailable
from veilstat.core.models import Name
from veilstat_server.auth.access import AdminDep, closed_router
from veilstat_server.datasets import registration
from veilstat_server.datasets.schemas import Registered, Registration
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented

router = closed_router("datasets")

_REFUSALS = documented(Conflict, Unavailable, ClusterFailed)


@router.post("/registrations", status_code=201, responses=_REFUSALS)
def register_table(
    body: Registration, admin: AdminDep, database: DatabaseDep, settings: SettingsDep
) -> Registered:
    """Make a dataset of a Spark table or Parquet folder. Its rows stay where they are."""
    return registration.register(database, settings, admin, body)


@router.post("/datasets/{name}/refresh", status_code=201, responses=_REFUSALS)
def refresh_table(
    name: Name, admin: AdminDep, database: DatabaseDep, settings: SettingsDep
) -> Registered:
    """Start a new version of a registered table, so that questions get new answers."""
    return registration.refresh(database, settings, admin, name)
