"""Finds the assumptions that rest on a few privacy units, and words that for the owner.

Of two files that differ by one unit and are read differently, the larger has an assumption whose
witnesses are all that unit's. So at most one of them passes, and no analyst can meet both.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import duckdb

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.engines.connection import storage_name
from veilstat.ingest.assumptions import FEW_UNITS, SMALL_TABLE_UNITS, Assumption
from veilstat.ingest.cells import literal, narrow_sql, shown
from veilstat.ingest.columns import MISSING_MARKERS
from veilstat.ingest.spellings import widest_spellings

_FIRST_ROWS = 2000
_CONDITIONS_AT_ONCE = 100
_ROWS_NAMED = 5
_DOUBTS_NAMED = 8
_WORDING = {
    "type": "Column {column} is of type {value}",
    "column": "There is a column {column}",
    "decimal": "The decimal mark is taken to be {value!r}",
    "date_order": "The order of dates is taken to be {value!r}",
    "encoding": "The encoding is taken to be {value!r}",
    "separator": "The separator is taken to be {value!r}",
    "value_labels": "Column {column} is read as codes, not as their labels,",
}


@dataclass(frozen=True)
class Doubt:
    assumption: Assumption
    rows: Sequence[int]
    """The first of its witnesses."""
    cell: str | None
    """What the first has in the assumption's column."""

    def __str__(self) -> str:
        about = self.assumption
        claim = _WORDING[about.subject].format(column=shown(about.column or ""), value=about.value)
        if not self.rows:
            return f"{claim} only because of how a few cells were written."
        numbers = "; ".join(f"{row:,}" for row in self.rows[:_ROWS_NAMED])
        more = " and more" if len(self.rows) > _ROWS_NAMED else ""
        rows = f"row{'s' if len(self.rows) > 1 else ''} {numbers}{more} of the data"
        return f"{claim} only because of {rows}{f' ({shown(self.cell)})' if self.cell else ''}."


@dataclass(frozen=True)
class Witnesses:
    """Counts witnesses in a stored table."""

    connection: duckdb.DuckDBPyConnection
    table: str
    columns: Sequence[Column]
    unit: Column | None = None
    """Rows that lack it count as one unit, since they may be one person's."""

    def doubts(self, assumptions: Sequence[Assumption]) -> list[Doubt]:
        if not assumptions:
            return []
        [total] = self.count_units(["true"], FEW_UNITS * SMALL_TABLE_UNITS + 1)
        few = min(FEW_UNITS, (total - 1) // SMALL_TABLE_UNITS)
        if few < 1:
            return []
        conditions = [self.condition(assumption) for assumption in assumptions]
        counts = self.count_units(conditions, few + 1)
        doubts = []
        for assumption, condition, count in zip(assumptions, conditions, counts, strict=True):
            if count <= few:
                is_text = assumption.sign == "text"
                thin = self._against_a_spelling(assumption, few) if is_text else [condition]
                doubts += [self._doubt(assumption, witness) for witness in islice(thin, 1)]
        return doubts

    def count_units(self, conditions: Sequence[str], enough: int) -> list[int]:
        """How many units meet each condition, up to `enough`. The first rows mostly tell."""
        [(rows,)] = self.connection.execute(f"SELECT count(*) FROM {self.table}").fetchall()  # noqa: S608
        unit = f"hash({self._cell(self.unit.name)})" if self.unit else "row"
        counts, limit = dict.fromkeys(conditions, 0), _FIRST_ROWS
        while short := [condition for condition, count in counts.items() if count < enough]:
            for start in range(0, len(short), _CONDITIONS_AT_ONCE):
                batch = short[start : start + _CONDITIONS_AT_ONCE]
                units = ", ".join(
                    f"len(approx_top_k(CASE WHEN {condition} THEN {unit} END, {enough}))"
                    for condition in batch
                )
                query = f"SELECT {units} FROM ({self._numbered} LIMIT {limit})"  # noqa: S608
                [found] = self.connection.execute(query).fetchall()
                counts |= zip(batch, (count or 0 for count in found), strict=True)
            if limit >= rows:
                break
            limit *= 100
        return [counts[condition] for condition in conditions]

    def condition(self, assumption: Assumption) -> str:
        """What witnesses meet. Of text, it is those that speak against all rivals at once."""
        recorded = f"row IN ({', '.join(map(str, assumption.rows or [0]))})"
        if assumption.sign is None or assumption.column is None:
            return recorded
        cell = self._cell(assumption.column)
        match assumption.sign:
            case "value":
                sign = f"{cell} IS NOT NULL"
            case "fraction":
                sign = f"{cell} <> trunc({cell}) OR isinf({cell})"
            case "time":
                sign = f"{cell} <> {cell}::DATE"
            case "text":
                cell = narrow_sql(cell)
                rivals = "|".join(rival.pattern for rival in widest_spellings(assumption.rivals))
                sign = f"{_is_filled(cell)} AND NOT regexp_full_match({cell}, {literal(rivals)})"
        return f"({sign} OR {recorded})"

    def _against_a_spelling(self, assumption: Assumption, few: int) -> Iterator[str]:
        """What the few units meet without which the text would be numbers, dates or truths."""
        cell = narrow_sql(self._cell(assumption.column or ""))
        for rival in widest_spellings(assumption.rivals):
            value = rival.value_sql(cell, rival.type)
            fits = f"CASE WHEN {rival.matches_sql(cell)} THEN {value} END IS NOT NULL"
            misfits = f"{_is_filled(cell)} AND NOT ({fits})"
            # Where few fit, the type that they would give the column is in doubt by itself.
            against, in_favour = self.count_units([misfits, fits], few + 1)
            if against <= few < in_favour:
                yield misfits

    def _doubt(self, assumption: Assumption, condition: str) -> Doubt:
        cell = f"{self._cell(assumption.column)}::VARCHAR" if assumption.column else "NULL"
        found = self.connection.execute(
            f"SELECT row, {cell} FROM ({self._numbered}) WHERE {condition} "  # noqa: S608
            f"ORDER BY row LIMIT {_ROWS_NAMED + 1}"
        ).fetchall()
        return Doubt(assumption, [row for row, _ in found], found[0][1] if found else None)

    def _cell(self, name: str) -> str:
        return storage_name([column.name for column in self.columns].index(name))

    @property
    def _numbered(self) -> str:
        return f"SELECT row_number() OVER () AS row, * FROM {self.table}"  # noqa: S608


def _is_filled(cell: str) -> str:
    return f"lower({cell}) NOT IN ({', '.join(map(literal, sorted(MISSING_MARKERS)))})"


def explained(doubts: Sequence[Doubt]) -> str:
    """The doubts, and all the options that would confirm how the file was read."""
    options: dict[str, Any] = {}
    distinct: dict[tuple[str, str | None], Doubt] = {}
    for doubt in doubts:
        about = doubt.assumption
        distinct.setdefault((about.option, about.column), doubt)
        if about.option == "types":
            options.setdefault("types", {})[about.column] = about.value
        else:
            options[about.option] = about.value
    named = [*map(str, distinct.values())][:_DOUBTS_NAMED]
    if len(distinct) > _DOUBTS_NAMED:
        named.append(f"There are {len(distinct) - _DOUBTS_NAMED:,} more like these.")
    has_codes = any(doubt.assumption.value == ColumnType.TEXT for doubt in doubts)
    codes = "list their codes in `missing`, " if has_codes else ""
    return (
        f"{' '.join(named)} Correct those rows, {codes}or state what is true of the table. The "
        f"options that confirm this reading are {json.dumps(options, ensure_ascii=False)}."
    )


def refusal(doubts: Sequence[Doubt], next_step: str) -> InvalidRequest:
    return InvalidRequest(
        f"A few people's rows must not decide what analysts get. {explained(doubts)} {next_step}",
        field=f"options.{doubts[0].assumption.option}",
    )
