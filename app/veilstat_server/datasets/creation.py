"""Records new datasets and versions, wherever their rows are."""

from dataclasses import asdict

from sqlalchemy import Connection, insert, update

from veilstat.core.errors import Conflict, TooLarge
from veilstat.engines.session import MAX_ROWS
from veilstat.ingest.options import ReadOptions
from veilstat_server.auth.access import Caller
from veilstat_server.datasets.catalog import Version, encode_columns, find_dataset
from veilstat_server.datasets.db import datasets, versions
from veilstat_server.db.schema import new_id, now


def check_name_is_free(connection: Connection, name: str) -> None:
    if find_dataset(connection, name) is not None:
        raise Conflict(
            f"The name {name!r} is taken. Choose another, or add a version.", field="name"
        )


def insert_dataset(
    connection: Connection, name: str, owner: Caller, options: ReadOptions, first: Version
) -> str:
    check_name_is_free(connection, name)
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
    columns = encode_columns(version.columns)
    row = asdict(version) | {"dataset_id": dataset_id, "columns": columns, "created_at": now()}
    connection.execute(insert(versions).values(row))
    connection.execute(
        update(datasets).filter_by(id=dataset_id).values(latest_version=version.number)
    )
