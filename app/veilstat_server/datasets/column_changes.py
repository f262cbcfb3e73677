"""Columns that a later version adds or widens, and what the policy makes of them.

Columns keep their positions, and all files of a version have that version's columns. So the
earlier rows are copied once, and the versions before the change keep their own files.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from veilstat.core.columns import WIDER_TYPES, Column, ColumnType
from veilstat.core.description import StatedDescription
from veilstat.core.disk import sync
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.ingest.cells import listed, shown
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.stored import fits_a_number, widen
from veilstat.privacy.policy import Policy, Rules
from veilstat_server.datasets.catalog import Dataset, Version
from veilstat_server.datasets.frozen_options import under_names
from veilstat_server.datasets.policies import (
    bind_to_columns,
    keep_policy,
    used_columns,
    with_later_columns,
)
from veilstat_server.datasets.storage import part_path
from veilstat_server.settings import Settings

Columns = tuple[Column, ...]


def with_stated_types(columns: Columns, stated: ReadOptions) -> Columns:
    types = dict(under_names(stated.types, [column.name for column in columns]))
    wanted = tuple(Column(column.name, types.get(column.name, column.type)) for column in columns)
    for old, new in _widened(columns, wanted):
        if new.type not in (wider := WIDER_TYPES.get(old.type, ())):
            allowed = (
                f"can only widen it, to {' or '.join(wider)}" if wider else "cannot change that"
            )
            raise InvalidRequest(
                f"The dataset's column {shown(old.name)} is of type {old.type}, and a later file "
                f"{allowed}.",
                field="options.types",
            )
    return wanted


def check_widening(
    columns: Columns,
    wanted: Columns,
    policy: Policy | None,
    kept: ReadOptions,
    description: StatedDescription,
    linked: Container[str],
) -> None:
    """Refuses new types that the policy, the description or a link cannot follow. Reads no rows."""
    if wanted == columns:
        return
    stated = dict(under_names(kept.types, [column.name for column in columns]))
    used = {column.name for column in used_columns(policy)} if policy else None
    for old, new in _widened(columns, wanted):
        if policy and old.name == policy.rules.privacy_unit:
            raise _frozen(old, "It is the privacy unit. Upload the table as a new dataset.")
        if old.name in linked:
            raise _frozen(old, "A link uses it. Upload the table as a new dataset.")
        if new.type is not ColumnType.TEXT:
            continue
        # Otherwise one unit could decide how the others' cells are spelt in earlier versions.
        if used is not None and old.name not in used and old.name not in stated:
            raise _frozen(old, "It is hidden. First state the type `integer` with another file.")
        statement = description.columns.get(old.name)
        if statement and (statement.role == "weight" or statement.scale == "quantity"):
            raise _frozen(old, "The description says that it holds amounts. Correct that first.")
    if policy:
        try:
            with_later_columns(policy, wanted, ())
        except InvalidRequest as misfit:
            raise Conflict(
                f"The policy does not fit the new types, so change it first. {misfit}",
                field="options.types",
            ) from None


def check_digits(settings: Settings, found: Sequence[Version], wanted: Columns) -> None:
    """In all versions that will be read with the types of `wanted`."""
    integers = {
        (part, position, old.name): version.number
        for version in found
        for position, (old, new) in enumerate(zip(version.columns, wanted, strict=False))
        if (old.type, new.type) == (ColumnType.INTEGER, ColumnType.NUMBER)
        for part in version.parts
    }
    for (part, position, name), number in integers.items():
        if not fits_a_number(part_path(settings, part), position, settings):
            raise Conflict(
                f"In version {number}, {shown(name)} has integers of over 15 digits, which the "
                "type `number` would round. Widen it to `text`.",
                field="options.types",
            )


def copy_with_columns(settings: Settings, version: Version, wanted: Columns, folder: Path) -> Path:
    file = folder / "widened.duckdb"
    sources = [part_path(settings, part) for part in version.parts]
    widen(sources, file, version.columns, wanted, settings)
    sync(file)
    return file


def notes_on_changes(columns: Columns, wanted: Columns, *, has_policy: bool) -> list[str]:
    notes = [
        f"Column {shown(old.name)} was widened from {old.type} to {new.type}."
        for old, new in _widened(columns, wanted)
    ]
    if added := _added(columns, wanted):
        hidden = ", and hidden from analysts until the policy names it" * has_policy
        subject = listed(added) if len(added) == 1 else f"Each of {listed(added)}"
        notes.append(f"{subject} is a new column{hidden}. Earlier rows have no value in it.")
    return notes


def follow_with_policy(
    connection: Connection, dataset: Dataset, policy: Policy, wanted: Columns
) -> None:
    """`policy` is the stored one. It keeps its id unless a release could tell the difference."""
    withheld = (*dataset.withheld, *_added(dataset.latest.columns, wanted))
    later = with_later_columns(policy, wanted, withheld)
    is_alike = used_columns(later) == used_columns(policy)
    dataset = replace(dataset, withheld=withheld)
    keep_policy(connection, dataset, policy, policy if is_alike else later)


def restored_policy(rules: Rules, dataset: Dataset) -> Policy:
    """For rules that were set after a backup. The columns that were added since are not here."""
    names = {column.name for column in dataset.latest.columns}
    present = {name: declared for name, declared in rules.columns.items() if name in names}
    rules = rules.model_copy(update={"columns": present})
    try:
        return bind_to_columns(rules, dataset.latest.columns, dataset.withheld)
    except InvalidRequest as misfit:
        raise Conflict(
            f"The columns of {dataset.name!r} changed after the backup, and its later policy needs "
            f"that change. Repeat it, then send the ledger again. {misfit}"
        ) from None


def _widened(columns: Columns, wanted: Columns) -> list[tuple[Column, Column]]:
    return [(old, new) for old, new in zip(columns, wanted, strict=False) if old != new]


def _added(columns: Columns, wanted: Columns) -> list[str]:
    return [column.name for column in wanted[len(columns) :]]


def _frozen(column: Column, cause: str) -> Conflict:
    return Conflict(
        f"The type of {shown(column.name)} must stay {column.type}. {cause}", field="options.types"
    )
