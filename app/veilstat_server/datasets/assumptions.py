"""Stops the owner before a type, column or reading that rests on a few units takes effect.

Uploads go through, since exact results are the owner's alone and nobody has named the unit yet.
The check comes with the policy, and with each upload from then on.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, select, update

from veilstat.core.errors import Conflict
from veilstat.engines.connection import ROWS_TABLE, connect
from veilstat.ingest.assumptions import FEW_UNITS, SMALL_TABLE_UNITS, Assumption
from veilstat.ingest.cells import literal
from veilstat.ingest.doubts import Witnesses, refusal
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import LoadedTable
from veilstat.privacy.policy import Policy
from veilstat_server.datasets.catalog import Dataset, Version
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.policies import load_policy
from veilstat_server.datasets.storage import open_version
from veilstat_server.settings import Settings


class KeptReading(ReadOptions):
    """The options for a dataset's next file, and what was assumed about its rows so far."""

    assumptions: tuple[Assumption, ...] = ()
    rows: int = 0
    """How many rows there were when witnesses were last numbered."""
    first_checked_version: int = 1
    """Earlier ones were replaced before any policy, so they are closed to noisy releases."""

    @classmethod
    def of(cls, loaded: LoadedTable, version: Version) -> Self:
        return cls(
            **dict(loaded.options),
            assumptions=loaded.assumptions,
            rows=version.rows,
            first_checked_version=version.number,
        )

    def with_file(self, loaded: LoadedTable, stated: ReadOptions, rows_above: int) -> Self:
        """After a file that was read into the dataset's columns, below `rows_above` older rows."""
        earlier = self.assumptions if rows_above else _unnumbered(self.assumptions)
        added = (
            one.model_copy(update={"rows": tuple(row + rows_above for row in one.rows)})
            for one in loaded.assumptions
        )
        assumptions = (*(one for one in earlier if not one.is_stated_in(stated)), *added)
        return self.model_copy(
            update={"assumptions": assumptions, "rows": rows_above + loaded.rows}
        )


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
    checked = {*_relied_on(kept, present)} if present and present.unit == policy.unit else set()
    return [one for one in _relied_on(kept, policy) if one not in checked]


def _relied_on(kept: KeptReading, policy: Policy) -> list[Assumption]:
    rules = policy.rules
    used = {None, rules.privacy_unit, rules.weight, *(column.name for column in policy.visible)}
    if rules.censor:
        used |= {rules.censor.latitude, rules.censor.longitude}
    return [one for one in kept.assumptions if one.column in used or one.could_prove]


def check_version(
    settings: Settings, version: Version, policy: Policy, assumptions: Sequence[Assumption]
) -> None:
    if not assumptions:
        return
    with open_version(settings, version) as session:
        table = session.rows().sql("duckdb")
        doubts = Witnesses(session.connection, table, version.columns, policy.unit).doubts(
            assumptions
        )
    if doubts:
        can_hide = all(one.column and not one.could_prove for one in (d.assumption for d in doubts))
        raise refusal(
            doubts,
            "Upload the file again, in the mode `replace`, and then set the policy."
            + (" A column that analysts do not need can be hidden instead." if can_hide else ""),
        )


def check_file(
    settings: Settings, stored: Path, loaded: LoadedTable, policy: Policy, dataset_rows: int
) -> LoadedTable:
    """For a file that is to join a dataset with a policy. Returns what may be learnt from it."""
    if not loaded.assumptions:
        return loaded
    folder = stored.parent
    with connect(
        directories=[folder], spill_dir=folder, memory_bytes=settings.upload_memory
    ) as connection:
        connection.execute(f"ATTACH {literal(str(stored.resolve()))} AS new (READ_ONLY)")
        witnesses = Witnesses(connection, f"new.{ROWS_TABLE}", loaded.columns, policy.unit)
        if doubts := witnesses.doubts(loaded.assumptions):
            raise refusal(doubts, "Then send the file again.")
        lasting = [one for one in loaded.assumptions if one.subject in ("decimal", "date_order")]
        counts = witnesses.count_units([*map(witnesses.condition, lasting)], FEW_UNITS + 1)
    # A small batch passes, but does not settle how a large table's later files are read.
    slight = {
        one.option: None
        for one, units in zip(lasting, counts, strict=True)
        if units <= FEW_UNITS and dataset_rows > SMALL_TABLE_UNITS
    }
    kept = tuple(one for one in lasting if one.option not in slight)
    return replace(loaded, options=loaded.options.model_copy(update=slight), assumptions=kept)


def require_checked(connection: Connection, dataset: Dataset, version: Version) -> None:
    """The refusal is the same whatever the version held."""
    is_old = version.number < dataset.latest.number
    if is_old and version.number < kept_reading(connection, dataset).first_checked_version:
        raise Conflict(
            f"Version {version.number} was replaced before there was a policy. Use a later one.",
            field="version",
        )
