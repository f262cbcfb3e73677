"""Makes datasets and versions from files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from veilstat.core.columns import Column
from veilstat.core.disk import sync
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.engines.abilities import Ability
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import LoadedTable, read_table
from veilstat_server.auth.access import Caller, confirm_key
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.assumptions import KeptReading, check_file, keep_reading, kept_reading
from veilstat_server.datasets.catalog import Dataset, Version, owned_dataset
from veilstat_server.datasets.compaction import join_latest
from veilstat_server.datasets.creation import check_name_is_free, insert_dataset, insert_version
from veilstat_server.datasets.descriptions import keep_labels
from veilstat_server.datasets.frozen_options import for_next_file, with_what_was_learnt
from veilstat_server.datasets.parts import changing_parts
from veilstat_server.datasets.policies import load_policy
from veilstat_server.datasets.receipts import Receipt
from veilstat_server.datasets.schemas import Upload
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id
from veilstat_server.settings import Settings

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
    idempotency_key: str | None = None,
) -> Upload:
    """`file` is alone in a scratch folder, which the caller removes."""
    receipt = Receipt.of(idempotency_key, owner, name, "create", file, options)
    with database.read() as connection:
        if earlier := receipt.earlier_reply(connection):
            return earlier
        check_name_is_free(connection, name, owner)
    loaded, stored = _read(settings, file, filename, options)

    with changing_parts(database, settings) as (connection, parts):
        confirm_key(connection, owner)
        if earlier := receipt.earlier_reply(connection):
            return earlier
        version = Version(new_id(), 1, loaded.columns, (parts.add(stored),), loaded.rows)
        dataset_id = insert_dataset(
            connection, name, owner, KeptReading.of(loaded, version), version
        )
        keep_labels(connection, version.id, loaded.labels)
        record(connection, actor=owner.name, action="upload", dataset=name, detail="version 1")
        return receipt.keep(
            connection, dataset_id, Upload.of(name, version, reading=loaded.reading)
        )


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
    idempotency_key: str | None = None,
) -> Upload:
    """An append stores the new rows alone, and shares the earlier ones with the last version."""
    stated = options = options or ReadOptions()
    receipt = Receipt.of(idempotency_key, caller, name, mode, file, options)
    with database.read() as connection:
        before = owned_dataset(connection, caller, name)
        advice = "Change it there, and have the admin refresh it."
        before.latest.engine.require(Ability.CHANGE_ROWS, advice)
        if earlier := receipt.earlier_reply(connection):
            return earlier
        kept = kept_reading(connection, before)
        policy = load_policy(connection, before.policy_id) if before.policy_id else None
    expected = _required_columns(before, mode)
    if expected is not None:
        options = for_next_file(kept, stated, expected, is_frozen=policy is not None)
    loaded, stored = _read(settings, file, filename, options, expected)
    if mode == "append" and not loaded.rows:
        raise InvalidRequest("The file has no rows to append. Export it again.", field="file")
    if policy:
        loaded = check_file(settings, stored, loaded, policy, before.latest.rows)
    joined = join_latest(before.latest.parts, file.parent, settings) if mode == "append" else None

    with changing_parts(database, settings) as (connection, parts):
        dataset = owned_dataset(connection, caller, name)
        if earlier := receipt.earlier_reply(connection):
            return earlier
        is_unchecked = loaded.assumptions and dataset.policy_id != before.policy_id
        if dataset.id != before.id or _required_columns(dataset, mode) != expected or is_unchecked:
            raise Conflict("The dataset changed during the upload. Send the file again.")
        latest = joined.put_in_place(connection, dataset, parts) if joined else dataset.latest
        old_parts, old_rows = (latest.parts, latest.rows) if mode == "append" else ((), 0)
        version = Version(
            new_id(),
            dataset.next_version,
            loaded.columns,
            (*old_parts, parts.add(stored)),
            old_rows + loaded.rows,
            previous=latest.number if mode == "append" else None,
        )
        insert_version(connection, dataset.id, version)
        keep_labels(connection, version.id, loaded.labels, latest.id if mode == "append" else None)
        kept = KeptReading.of(loaded, version)
        if expected is not None:
            kept = kept_reading(connection, dataset).with_file(loaded, stated, old_rows)
            kept = with_what_was_learnt(kept, loaded.options, expected)
        keep_reading(connection, dataset, kept)
        detail = f"version {version.number} ({mode})"
        record(connection, actor=caller.name, action="upload", dataset=name, detail=detail)
        return receipt.keep(
            connection, dataset.id, Upload.of(name, version, reading=loaded.reading)
        )


def _read(
    settings: Settings,
    file: Path,
    filename: str,
    options: ReadOptions,
    expected: Sequence[Column] | None = None,
) -> tuple[LoadedTable, Path]:
    stored = file.with_name("table.duckdb")
    loaded = read_table(
        file, stored, filename=filename, options=options, settings=settings, expected=expected
    )
    sync(stored)  # now, and not while all other writers wait
    return loaded, stored


def _required_columns(dataset: Dataset, mode: Mode) -> tuple[Column, ...] | None:
    return dataset.latest.columns if mode == "append" or dataset.policy_id else None
