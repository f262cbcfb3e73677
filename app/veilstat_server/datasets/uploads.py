"""Makes datasets and versions from files."""

from dataclasses import replace
from pathlib import Path

from veilstat.core.disk import sync
from veilstat.core.errors import Conflict
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import read_table
from veilstat_server.auth.access import Caller, confirm_key
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.assumptions import KeptReading, keep_reading, kept_reading
from veilstat_server.datasets.catalog import Version, owned_dataset
from veilstat_server.datasets.column_changes import copy_with_columns, follow_with_policy
from veilstat_server.datasets.compaction import join_latest
from veilstat_server.datasets.creation import check_name_is_free, insert_dataset, insert_version
from veilstat_server.datasets.descriptions import keep_labels
from veilstat_server.datasets.linking import check_new_version
from veilstat_server.datasets.next_file import CHANGED, Mode, NextFile
from veilstat_server.datasets.parts import changing_parts
from veilstat_server.datasets.receipts import Receipt
from veilstat_server.datasets.schemas import Upload
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id
from veilstat_server.settings import Settings

_TABLE_FILE = "table.duckdb"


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
    stored = file.with_name(_TABLE_FILE)
    loaded = read_table(file, stored, filename=filename, options=options, settings=settings)
    sync(stored)  # now, and not while all other writers wait

    with changing_parts(database, settings) as (connection, parts):
        confirm_key(connection, owner)
        if earlier := receipt.earlier_reply(connection):
            return earlier
        version = Version(new_id(), 1, loaded.columns, (parts.add(stored),), loaded.rows)
        dataset_id = insert_dataset(
            connection, name, owner, KeptReading.of(loaded, version, options), version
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
    reset_options: bool = False,
    idempotency_key: str | None = None,
) -> Upload:
    """An append stores the new rows alone, and shares the earlier ones with the last version."""
    options = options or ReadOptions()
    act = f"{mode} afresh" if reset_options else mode
    receipt = Receipt.of(idempotency_key, caller, name, act, file, options)
    with database.read() as connection:
        before = owned_dataset(connection, caller, name)
        if earlier := receipt.earlier_reply(connection):
            return earlier
        plan = NextFile.plan(connection, before, mode, options, reset_options=reset_options)
    stored = file.with_name(_TABLE_FILE)
    loaded = plan.read(settings, file, stored, filename)
    sync(stored)
    joined = widened = None
    if mode == "append" and plan.changes_columns(loaded):
        try:
            widened = copy_with_columns(settings, before.latest, loaded.columns, file.parent)
        except FileNotFoundError:
            raise Conflict(CHANGED) from None
    elif mode == "append":
        joined = join_latest(before.latest.parts, file.parent, settings)

    with changing_parts(database, settings) as (connection, parts):
        dataset = owned_dataset(connection, caller, name)
        if earlier := receipt.earlier_reply(connection):
            return earlier
        if not plan.still_fits(dataset, loaded):
            raise Conflict(CHANGED)
        latest = joined.put_in_place(connection, dataset, parts) if joined else dataset.latest
        version = Version(
            new_id(), dataset.next_version, loaded.columns, (parts.add(stored),), loaded.rows
        )
        if mode == "append":
            old_parts = (parts.add(widened),) if widened else latest.parts
            version = replace(
                version,
                parts=old_parts + version.parts,
                rows=latest.rows + version.rows,
                previous=latest.number,
            )
        kept = plan.reading_after(kept_reading(connection, dataset), loaded, version)
        insert_version(connection, dataset.id, version)
        keep_labels(connection, version.id, loaded.labels, latest.id if mode == "append" else None)
        keep_reading(connection, dataset, kept)
        detail = f"version {version.number} ({mode})"
        if plan.changes_columns(loaded):
            detail += ", with new columns or types"
            if plan.policy:
                follow_with_policy(connection, dataset, plan.policy, loaded.columns)
        check_new_version(connection, settings, name)
        record(connection, actor=caller.name, action="upload", dataset=name, detail=detail)
        return receipt.keep(
            connection, dataset.id, Upload.of(name, version, reading=loaded.reading)
        )
