"""Makes datasets and versions from tables that stay on Spark."""

from collections.abc import Sequence

from sqlalchemy import update

from veilstat.core.columns import MAX_COLUMNS, Column
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.engines.exact import count_rows
from veilstat.engines.spark.locations import Location
from veilstat.ingest.options import ReadOptions
from veilstat.privacy.plan.operations import is_null
from veilstat_server.auth.access import Caller, Role
from veilstat_server.auth.access_log import record
from veilstat_server.auth.registry import find_client
from veilstat_server.datasets.catalog import Version, owned_dataset
from veilstat_server.datasets.creation import check_name_is_free, insert_dataset, insert_version
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.schemas import Registered, Registration
from veilstat_server.datasets.storage import open_registered
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id
from veilstat_server.settings import Settings


def register(
    database: Database, settings: Settings, admin: Caller, request: Registration
) -> Registered:
    name = request.name
    with database.read() as connection:
        check_name_is_free(connection, name)
        owner = find_client(connection, request.owner) if request.owner else admin
    if owner.role not in (Role.CURATOR, Role.ADMIN):
        raise InvalidRequest(
            f"Only a curator can own a dataset; {owner.name!r} is not one.", field="owner"
        )
    version, left_out = _as_it_is_now(settings, request.location, 1, None)
    with database.write() as connection:
        insert_dataset(connection, name, owner, ReadOptions(), version)
        detail = f"version 1, for {owner.name}"
        record(connection, actor=admin.name, action="register", dataset=name, detail=detail)
    return Registered.of(name, version, left_out)


def refresh(database: Database, settings: Settings, admin: Caller, name: str) -> Registered:
    """A new version, so that questions are no longer given the answers stored so far."""
    with database.read() as connection:
        before = owned_dataset(connection, admin, name)
    latest = before.latest
    if latest.location is None:
        raise Conflict(f"{name!r} was uploaded, not registered. Upload a new version instead.")
    frozen = latest.columns if before.policy_id else None
    version, left_out = _as_it_is_now(settings, latest.location, latest.number + 1, frozen)
    with database.write() as connection:
        if owned_dataset(connection, admin, name) != before:
            raise Conflict("The dataset changed in the meantime. Refresh it again.")
        insert_version(connection, before.id, version)
        connection.execute(
            update(datasets).where(datasets.c.id == before.id).values(latest_version=version.number)
        )
        detail = f"version {version.number}"
        record(connection, actor=admin.name, action="refresh", dataset=name, detail=detail)
    return Registered.of(name, version, left_out)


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
