"""Routes that make datasets and versions from tables that stay on Spark."""

from collections.abc import Sequence

from veilstat.core.columns import MAX_COLUMNS, Column
from veilstat.core.errors import ClusterFailed, Conflict, InvalidRequest, Unavailable
from veilstat.core.models import Name
from veilstat.engines.exact import count_rows
from veilstat.engines.spark.locations import Location
from veilstat.ingest.options import ReadOptions
from veilstat.privacy.plan.operations import is_null
from veilstat_server.auth.access import AdminDep, closed_router, confirm_key
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Version, owned_dataset
from veilstat_server.datasets.creation import (
    check_name_is_free,
    find_owner,
    insert_dataset,
    insert_version,
)
from veilstat_server.datasets.schemas import Registered, Registration
from veilstat_server.datasets.storage import open_registered
from veilstat_server.db.schema import new_id
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.settings import Settings

router = closed_router("datasets")

_REFUSALS = documented(Conflict, Unavailable, ClusterFailed)


@router.post("/registrations", status_code=201, responses=_REFUSALS)
def register_table(
    body: Registration, admin: AdminDep, database: DatabaseDep, settings: SettingsDep
) -> Registered:
    """Make a dataset of a Spark table or Parquet folder. Its rows stay where they are."""
    name = body.name
    with database.read() as connection:
        owner = find_owner(connection, body.owner) if body.owner else admin
        check_name_is_free(connection, name, owner)
    version, left_out = _as_it_is_now(settings, body.location, 1, None)
    with database.write() as connection:
        confirm_key(connection, admin)
        insert_dataset(connection, name, owner, ReadOptions(), version)
        detail = f"version 1, for {owner.name}"
        record(connection, actor=admin.name, action="register", dataset=name, detail=detail)
    return Registered.of(name, version, left_out=left_out)


@router.post("/datasets/{name}/refresh", status_code=201, responses=_REFUSALS)
def refresh_table(
    name: Name, admin: AdminDep, database: DatabaseDep, settings: SettingsDep
) -> Registered:
    """Start a new version of a registered table, so that questions get new answers."""
    with database.read() as connection:
        before = owned_dataset(connection, admin, name)
    latest = before.latest
    if latest.location is None:
        raise Conflict(f"{name!r} was uploaded, not registered. Upload a new version instead.")
    frozen = latest.columns if before.policy_id else None
    version, left_out = _as_it_is_now(settings, latest.location, before.next_version, frozen)
    with database.write() as connection:
        if owned_dataset(connection, admin, name) != before:
            raise Conflict("The dataset changed in the meantime. Refresh it again.")
        insert_version(connection, before.id, version)
        detail = f"version {version.number}"
        record(connection, actor=admin.name, action="refresh", dataset=name, detail=detail)
    return Registered.of(name, version, left_out=left_out)


def _as_it_is_now(
    settings: Settings, location: Location, number: int, frozen: Sequence[Column] | None
) -> tuple[Version, list[str]]:
    """A version, and the names of the table's columns that it leaves out."""
    with open_registered(settings, location) as table:
        readable, left_out = table.columns()
        columns = tuple(frozen or readable)
        if not 0 < len(columns) <= MAX_COLUMNS:
            raise InvalidRequest(
                f"The table needs 1 to {MAX_COLUMNS:,} columns of numbers, text, booleans or "
                f"times, and has {len(columns):,}. Register a view of those that matter."
            )
        # Every cell is read, so that the admin and not an analyst meets one that cannot be.
        *_, rows = count_rows(table.session(columns), columns, list(map(is_null, columns)))
    left_out += [column.name for column in readable if column not in columns]
    return Version(new_id(), number, columns, (), rows, location), left_out
