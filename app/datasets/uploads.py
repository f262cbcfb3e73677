"""Makes datasets and versions from files, and deletes them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, delete, insert, select, update

from app.access_log.events import record
from app.clients.access import Caller
from app.datasets.catalog import Dataset, Version, encode_columns, find_dataset, owned_dataset
from app.datasets.schemas import Upload
from app.datasets.storage import adopt_part, part_path
from app.datasets.tables import datasets, versions
from app.db.database import Database
from app.db.schema import new_id, now
from app.errors import Conflict, TooLarge
from app.files.options import ReadOptions
from app.files.reader import LoadedTable, read_table
from app.jobs.queue import purge
from app.ledger.budgets import withdraw
from app.policy.columns import Column
from app.settings import Settings

MAX_ROWS = 4_000_000_000  # so that a sum of masses fits in 64 bits

Mode = Literal["append", "replace"]


def create_dataset(
    database: Database,
    settings: Settings,
    owner: Caller,
    name: str,
    file: Path,
    *,
    filename: str,
    options: ReadOptions,
) -> Upload:
    with database.read() as connection:
        _check_name_is_free(connection, name)
    with (
        _stored(settings, file, filename, options) as (loaded, part),
        database.write() as connection,
    ):
        _check_name_is_free(connection, name)
        dataset_id = new_id()
        connection.execute(
            insert(datasets).values(
                id=dataset_id,
                name=name,
                owner_id=owner.id,
                read_options=loaded.options.model_dump_json(),
                latest_version=1,
                created_at=now(),
            )
        )
        version = Version(new_id(), 1, loaded.columns, (part,), loaded.rows)
        _insert_version(connection, dataset_id, version)
        record(connection, actor=owner.name, action="upload", dataset=name, detail="version 1")
    return Upload.of(name, version, loaded.reading)


def add_version(
    database: Database,
    settings: Settings,
    caller: Caller,
    name: str,
    file: Path,
    *,
    filename: str,
    mode: Mode,
    options: ReadOptions | None,
) -> Upload:
    with database.read() as connection:
        before = owned_dataset(connection, caller, name)
        frozen = select(datasets.c.read_options).where(datasets.c.id == before.id)
        frozen_options = ReadOptions.model_validate_json(connection.execute(frozen).scalar_one())
    expected = _required_columns(before, mode)
    if options is not None and before.policy_id is not None and options != frozen_options:
        raise Conflict("The policy has frozen the reading options. Send none.", field="options")
    options = options or (ReadOptions() if expected is None else frozen_options)

    with (
        _stored(settings, file, filename, options, expected) as (loaded, part),
        database.write() as connection,
    ):
        dataset = owned_dataset(connection, caller, name)
        if dataset.id != before.id or _required_columns(dataset, mode) != expected:
            raise Conflict("The dataset changed during the upload. Send the file again.")
        latest = dataset.latest
        kept_parts, kept_rows = (latest.parts, latest.rows) if mode == "append" else ((), 0)
        version = Version(
            new_id(),
            latest.number + 1,
            loaded.columns,
            (*kept_parts, part),
            kept_rows + loaded.rows,
        )
        _insert_version(connection, dataset.id, version)
        changes: dict[str, object] = {"latest_version": version.number}
        if expected is None:
            changes["read_options"] = loaded.options.model_dump_json()
        connection.execute(update(datasets).where(datasets.c.id == dataset.id).values(changes))
        detail = f"version {version.number} ({mode})"
        record(connection, actor=caller.name, action="upload", dataset=name, detail=detail)
    return Upload.of(name, version, loaded.reading)


def delete_dataset(database: Database, settings: Settings, caller: Caller, name: str) -> None:
    """The rows, the policy, the budgets and all that was derived go. The ledger stays."""
    with database.write() as connection:
        dataset = owned_dataset(connection, caller, name)
        lists = connection.scalars(
            select(versions.c.parts).where(versions.c.dataset_id == dataset.id)
        )
        parts = {part for listed in lists for part in listed}
        purge(connection, settings, dataset_id=dataset.id)
        withdraw(connection, dataset.actor(caller))
        connection.execute(delete(datasets).where(datasets.c.id == dataset.id))
        record(connection, actor=caller.name, action="delete_dataset", dataset=name)
    for part in parts:
        part_path(settings, part).unlink(missing_ok=True)


@contextmanager
def _stored(
    settings: Settings,
    file: Path,
    filename: str,
    options: ReadOptions,
    expected: Sequence[Column] | None = None,
) -> Iterator[tuple[LoadedTable, str]]:
    """Reads the file into a new part, which is removed again unless the block succeeds."""
    target = file.with_name("table.duckdb")
    loaded = read_table(
        file, target, filename=filename, options=options, settings=settings, expected=expected
    )
    part = adopt_part(settings, target)
    try:
        yield loaded, part
    except BaseException:
        part_path(settings, part).unlink()
        raise


def _required_columns(dataset: Dataset, mode: Mode) -> tuple[Column, ...] | None:
    return dataset.latest.columns if mode == "append" or dataset.policy_id else None


def _check_name_is_free(connection: Connection, name: str) -> None:
    if find_dataset(connection, name) is not None:
        raise Conflict(
            f"The name {name!r} is taken. Choose another, or add a version.", field="name"
        )


def _insert_version(connection: Connection, dataset_id: str, version: Version) -> None:
    if version.rows > MAX_ROWS:
        raise TooLarge(f"A version may have {MAX_ROWS:,} rows.")
    columns = encode_columns(version.columns)
    row = vars(version) | {"dataset_id": dataset_id, "columns": columns, "created_at": now()}
    connection.execute(insert(versions).values(row))
