"""Records new datasets and versions, wherever their rows are."""

from dataclasses import asdict

from sqlalchemy import Connection, insert, update

from veilstat.core.errors import Conflict, InvalidRequest, TooLarge
from veilstat.engines.session import MAX_ROWS
from veilstat.ingest.options import ReadOptions
from veilstat_server.auth.access import Caller, Role
from veilstat_server.auth.registry import find_client
from veilstat_server.datasets.catalog import Version, encode_columns, find_dataset
from veilstat_server.datasets.db import datasets, versions
from veilstat_server.datasets.numbering import wait_for_clock
from veilstat_server.db.schema import new_id, now
from veilstat_server.ledger.owners import name_owners, set_owner


def find_owner(connection: Connection, name: str) -> Caller:
    """A client that can own datasets."""
    owner = find_client(connection, name)
    if owner.role not in (Role.CURATOR, Role.ADMIN):
        raise InvalidRequest(
            f"Only a curator can own a dataset; {name!r} is not one.", field="owner"
        )
    return owner


def check_name_is_free(connection: Connection, name: str, owner: Caller) -> None:
    """A name carries a ledger and its spending, so another curator cannot take it over."""
    if find_dataset(connection, name) or not owner.owns(
        name_owners(connection).get(name, owner.id)
    ):
        raise Conflict(
            f"The name {name!r} is taken. Choose another, or add a version. A deleted dataset's "
            "name stays with its owner until the admin hands it on.",
            field="name",
        )


def insert_dataset(
    connection: Connection, name: str, owner: Caller, options: ReadOptions, first: Version
) -> str:
    check_name_is_free(connection, name, owner)
    set_owner(connection, name, owner.id)
    dataset_id = new_id()
    connection.execute(
        insert(datasets).values(
            id=dataset_id,
            name=name,
            owner_id=owner.id,
            read_options=options.model_dump_json(),
            latest_version=first.number,
            created_at=now(),
        )
    )
    insert_version(connection, dataset_id, first)
    return dataset_id


def insert_version(connection: Connection, dataset_id: str, version: Version) -> None:
    """It becomes the latest."""
    if version.rows > MAX_ROWS:
        raise TooLarge(f"A version may have {MAX_ROWS:,} rows.")
    wait_for_clock(version.number)
    columns = encode_columns(version.columns)
    row = asdict(version) | {"dataset_id": dataset_id, "columns": columns, "created_at": now()}
    connection.execute(insert(versions).values(row))
    connection.execute(
        update(datasets).filter_by(id=dataset_id).values(latest_version=version.number)
    )
