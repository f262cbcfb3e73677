"""Stops the owner before a type, column or reading that rests on a few units takes effect.

Uploads go through, since exact results are the owner's alone and nobody has named the unit yet.
The check comes with the policy, and with each upload from then on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, select, update

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import Conflict
from veilstat.engines.connection import ROWS_TABLE, DuckConnection, connect
from veilstat.engines.link_checks import beside_units
from veilstat.ingest.assumptions import FEW_UNITS, SMALL_TABLE_UNITS, Assumption
from veilstat.ingest.cells import literal
from veilstat.ingest.doubts import Witnesses, refusal
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import LoadedTable
from veilstat.privacy.policy import Link, Policy
from veilstat_server.datasets.catalog import Dataset, Version
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.frozen_options import DETECTABLE, MEANINGS, under_names
from veilstat_server.datasets.links import PinnedTable, parent_units, warehouse_of
from veilstat_server.datasets.policies import load_policy, used_columns
from veilstat_server.datasets.storage import open_version
from veilstat_server.settings import Settings


class KeptReading(ReadOptions):
    """The options for a dataset's next file, and what was assumed about its rows so far."""

    assumptions: tuple[Assumption, ...] = ()
    rows: int = 0
    """How many rows there were when witnesses were last numbered."""
    first_checked_version: int = 1
    """Earlier ones were replaced before any policy, so they are closed to noisy releases."""
    stated: tuple[str, ...] = ()
    """Of the options that can be detected, those that the owner gave."""
    late_text: tuple[str, ...] = ()
    """Columns that an append made or declared text before any policy. That settles no type.

    It also widens integers, so one unit could have decided whether the others' earlier rows have
    `1,234` or `1234`, and whether their `NA` is missing.
    """

    @classmethod
    def of(cls, loaded: LoadedTable, version: Version, used: ReadOptions) -> Self:
        return cls(
            **dict(loaded.options),
            assumptions=loaded.assumptions,
            rows=version.rows,
            first_checked_version=version.number,
            stated=_stated_in(used),
        )

    def options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})

    def stated_options(self) -> ReadOptions:
        """What was detected in some rows goes when they do."""
        detected = set(DETECTABLE) - set(self.stated)
        return self.options().model_copy(update=dict.fromkeys(detected))

    def with_meanings_alone(self) -> Self:
        """The options under which the stored rows were read cannot be dropped."""
        defaults = {name: value for name, value in ReadOptions() if name not in MEANINGS}
        return self.model_copy(update=defaults)

    def with_file(
        self, loaded: LoadedTable, stated: ReadOptions, rows_above: int, *, has_policy: bool
    ) -> Self:
        """After a file that was read into the dataset's columns, below `rows_above` older rows."""
        earlier = self.assumptions if rows_above else _unnumbered(self.assumptions)
        added = (
            one.model_copy(update={"rows": tuple(row + rows_above for row in one.rows)})
            for one in loaded.assumptions
        )
        types = dict(under_names(stated.types, [column.name for column in loaded.columns]))
        texts = (name for name, kind in types.items() if kind is ColumnType.TEXT and not has_policy)
        late_text = tuple(dict.fromkeys((*self.late_text, *texts)))

        def is_settled(one: Assumption) -> bool:
            if one.option != "types":
                return bool(getattr(stated, one.option) == one.value)
            return one.column in types and (one.subject == "column" or one.column not in late_text)

        return self.model_copy(
            update={
                "assumptions": (*(one for one in earlier if not is_settled(one)), *added),
                "rows": rows_above + loaded.rows,
                "stated": tuple(dict.fromkeys(self.stated + _stated_in(stated))),
                "late_text": late_text,
            }
        )


def _stated_in(options: ReadOptions) -> tuple[str, ...]:
    return tuple(name for name in DETECTABLE if getattr(options, name))


def kept_reading(connection: Connection, dataset: Dataset) -> KeptReading:
    text = connection.scalar(select(datasets.c.read_options).filter_by(id=dataset.id))
    kept = KeptReading.model_validate_json(text or "{}")
    if kept.rows == dataset.latest.rows:
        return kept
    return kept.model_copy(update={"assumptions": _unnumbered(kept.assumptions)})  # by an erasure


def keep_reading(connection: Connection, dataset: Dataset, kept: KeptReading) -> None:
    text = kept.model_dump_json(exclude_defaults=True)
    connection.execute(update(datasets).filter_by(id=dataset.id).values(read_options=text))


def _unnumbered(assumptions: Sequence[Assumption]) -> tuple[Assumption, ...]:
    """Once rows have moved, what had many witnesses stands, and the rest needs the values."""
    return tuple(
        one.model_copy(update={"rows": ()}) for one in assumptions if not one.is_widespread
    )


def taking_effect(connection: Connection, dataset: Dataset, policy: Policy) -> list[Assumption]:
    """What `policy` relies on, less what has passed for the present policy with the same unit."""
    kept = kept_reading(connection, dataset)
    present = load_policy(connection, dataset.policy_id) if dataset.policy_id else None
    checked = set()
    if present and not present.rules.public and _whose(present) == _whose(policy):
        checked = {*_relied_on(kept, present)}
    return [one for one in _relied_on(kept, policy) if one not in checked]


def _whose(policy: Policy) -> tuple[Column | None, Link | None]:
    return policy.unit, policy.rules.link


def _relied_on(kept: KeptReading, policy: Policy) -> list[Assumption]:
    if policy.rules.public:
        return []
    used = {None, *(column.name for column in used_columns(policy))}
    return [one for one in kept.assumptions if one.column in used or one.could_prove]


def check_version(
    settings: Settings,
    version: Version,
    policy: Policy,
    assumptions: Sequence[Assumption],
    above: Mapping[str, PinnedTable],
) -> None:
    if not assumptions:
        return
    with open_version(settings, version) as session:
        table = session.rows().sql("duckdb")
        doubts = _witnesses(
            settings, session.connection, table, version.columns, policy, above
        ).doubts(assumptions)
    if doubts:
        can_hide = all(one.column and not one.could_prove for one in (d.assumption for d in doubts))
        raise refusal(
            doubts,
            "Upload the file again, in the mode `replace`, and then set the policy."
            + (" A column that analysts do not need can be hidden instead." if can_hide else ""),
        )


def check_file(
    settings: Settings,
    stored: Path,
    loaded: LoadedTable,
    policy: Policy,
    latest: Version,
    above: Mapping[str, PinnedTable],
) -> LoadedTable:
    """For a file that is to join a dataset with a policy. Returns what may be learnt from it."""
    if not loaded.assumptions or policy.rules.public:
        return loaded
    folder = stored.parent
    with connect(
        directories=[folder], spill_dir=folder, memory_bytes=settings.upload_memory
    ) as connection:
        connection.execute(f"ATTACH {literal(str(stored.resolve()))} AS new (READ_ONLY)")
        witnesses = _witnesses(
            settings, connection, f"new.{ROWS_TABLE}", loaded.columns, policy, above
        )
        if doubts := witnesses.doubts(loaded.assumptions):
            raise refusal(doubts, "Then send the file again.")
        lasting = [one for one in loaded.assumptions if one.subject in ("decimal", "date_order")]
        counts = witnesses.count_units([*map(witnesses.condition, lasting)], FEW_UNITS + 1)
    # A small batch passes, but does not settle how a large table's later files are read.
    slight = {
        one.option: None
        for one, units in zip(lasting, counts, strict=True)
        if units <= FEW_UNITS and latest.rows > SMALL_TABLE_UNITS
    }
    kept = tuple(one for one in lasting if one.option not in slight)
    # A small batch does not settle a new column's type either: that is checked when it is named.
    new = {column.name for column in loaded.columns[len(latest.columns) :]}
    kept += tuple(one for one in loaded.assumptions if one.column in new)
    return replace(loaded, options=loaded.options.model_copy(update=slight), assumptions=kept)


def _witnesses(
    settings: Settings,
    connection: DuckConnection,
    table: str,
    columns: tuple[Column, ...],
    policy: Policy,
    above: Mapping[str, PinnedTable],
) -> Witnesses:
    """Many rows of a linked table, with many keys, may all be one unit's."""
    if not above:
        return Witnesses(connection, table, columns, policy.unit)
    units, unit = parent_units(settings, policy, above), warehouse_of(above.values()).unit
    table = beside_units(connection, table, replace(policy, columns=columns), units)
    return Witnesses(connection, table, (*columns, *filter(None, [unit])), unit)


def require_checked(connection: Connection, dataset: Dataset, version: Version) -> None:
    """The refusal is the same whatever the version held."""
    is_old = version.number < dataset.latest.number
    if is_old and version.number < kept_reading(connection, dataset).first_checked_version:
        raise Conflict(
            f"Version {version.number} was replaced before there was a policy. Use a later one.",
            field="version",
        )
