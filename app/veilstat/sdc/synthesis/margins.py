"""Known counts: a request's margins, tables and areas, read and bound to the survey's columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csc_array, csr_array

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.count_rows import HOUSEHOLD_SIZE, UNITS, CountRows, Unit
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.rules import Check
from veilstat.sdc.synthesis.schemas import MAX_ROWS, Margin, ModelRequest, RuleCondition
from veilstat.sdc.synthesis.survey import Survey
from veilstat.sdc.synthesis.variables import CodedCells, Frame, Variable

ROUNDING = 2
"""A count that was rounded to fives is off by this much at most."""
MAX_CELLS, MAX_AREA_CELLS, MAX_STRATUM_CELLS = 4_000, 500, 20_000

_SIZES = Variable(HOUSEHOLD_SIZE, pa.array([1]), np.arange(1), ordered=True)
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_RANGES = {
    rf"{_NUMBER}\s*(?:-|\N{{EN DASH}}|to)\s*{_NUMBER}": (">=", "<="),
    rf"{_NUMBER}\s*\+": (">=",),
    rf"<\s*{_NUMBER}": ("<",),
}
_COUNT = re.compile(r"\d{1,10}(\.\d+)?(e-\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}|\d{1,3}")


@dataclass(frozen=True)
class MarginCell:
    """The people who meet some conditions, or the households that have such a member."""

    conditions: tuple[RuleCondition, ...]
    unit: Unit = "people"

    def __str__(self) -> str:
        tests = " and ".join(map(str, self.conditions))
        if not tests:
            return self.unit
        return tests if self.unit == "people" else f"households with {tests}"


@dataclass(frozen=True)
class MarginTable:
    name: str
    cells: list[MarginCell]
    counts: Floats
    """A row for each area, or one for the whole population. NaN where no count is given."""
    slack: Floats
    """How far each count may be off."""
    by_area: bool = False

    @property
    def unit(self) -> Unit:
        return self.cells[0].unit

    @property
    def columns(self) -> set[str]:
        return {condition.column for cell in self.cells for condition in cell.conditions}

    def take(self, cells: Integers) -> Self:
        kept = [self.cells[index] for index in cells]
        return replace(self, cells=kept, counts=self.counts[:, cells], slack=self.slack[:, cells])


@dataclass(frozen=True)
class Matcher:
    """Finds the rows and the households that fall in cells."""

    variables: dict[str, Variable]

    def holds(self, condition: RuleCondition, frame: Frame, layout: Layout) -> Flags:
        if condition.column not in self.variables:
            sizes = layout.sizes[layout.of_row]
            frame = {HOUSEHOLD_SIZE: CodedCells(np.zeros_like(sizes), sizes.astype(np.float64))}
        variable = self.variables.get(condition.column, _SIZES)
        return Check.bind(condition, variable, "margins").holds(frame)

    def members(self, cells: list[MarginCell], frame: Frame, layout: Layout) -> csr_array:
        """For each household and cell, how much the household adds to its count."""
        conditions = {condition for cell in cells for condition in cell.conditions}
        tested = {condition: self.holds(condition, frame, layout) for condition in conditions}
        households = [np.zeros(0, dtype=np.intp)]
        for cell in cells:
            inside = np.ones(len(layout.of_row), dtype=np.bool_)
            for condition in cell.conditions:
                inside &= tested[condition]
            homes = layout.of_row[inside]
            households.append(homes if cell.unit == "people" else np.unique(homes))
        starts = np.cumsum([len(column) for column in households])
        entries = np.ones(starts[-1]), np.concatenate(households), starts
        matrix = csc_array(entries, shape=(len(layout.sizes), len(cells))).tocsr()
        matrix.sum_duplicates()
        return matrix

    def conditions(self, column: str, text: str) -> tuple[RuleCondition, ...]:
        """What a table's cell says: nothing for an empty cell, a value, or a range of numbers."""
        if not text:
            return (RuleCondition(column=column, op="is null"),)
        labels = self.variables.get(column, _SIZES).labels
        if pa.types.is_boolean(labels.type) and text.lower() in ("true", "false"):
            return (RuleCondition(column=column, value=text.lower() == "true"),)
        for pattern, ops in _RANGES.items():
            if (ends := re.fullmatch(pattern, text)) and text not in labels.to_pylist():
                return tuple(
                    RuleCondition.model_validate({"column": column, "op": op, "value": _plain(end)})
                    for op, end in zip(ops, ends.groups(), strict=True)
                )
        is_number = re.fullmatch(_NUMBER, text) and not pa.types.is_string(labels.type)
        return (RuleCondition(column=column, value=_plain(text) if is_number else text),)


@dataclass(frozen=True)
class Areas:
    column: str
    names: list[str]
    stratum: str
    strata: Integers
    """Each area's level of the stratum."""
    stratum_conditions: dict[int, tuple[RuleCondition, ...]]
    sizes: dict[Unit, Integers]

    @classmethod
    def read(cls, rows: CountRows, survey: Survey) -> Self:
        sheet = _Sheet("`areas`", "areas", rows)
        column, names = sheet.header[0], sheet.texts(sheet.header[0])
        sheet.check_unique(names)
        if "" in names:
            raise sheet.error("has an area with no name. Name it, or remove the row.")
        sizes = {unit: sheet.counts(unit) for unit in UNITS if unit in sheet.header}
        for unit, counts in sizes.items():
            if (counts % 1).any() or not 1 <= counts.sum() <= MAX_ROWS:
                raise sheet.error(f"needs whole numbers of {unit}, 1 to {MAX_ROWS:,} in all.")
        if len(sizes) == 2:
            people, households = sizes.values()
            odd = (households > people) | ((households == 0) & (people > 0))
            if odd.any():
                raise sheet.error(
                    f"gives {names[odd.argmax()]!r} {people[odd][0]:,.0f} people in "
                    f"{households[odd][0]:,.0f} households, which cannot be."
                )
        whole = {unit: counts.astype(np.int64) for unit, counts in sizes.items()}
        stratum = survey.stratum.name
        if stratum not in sheet.header:
            return cls(column, names, stratum, np.zeros(len(names), np.intp), {0: ()}, whole)

        layout, matcher = survey.sample.layout, Matcher(survey.variables)
        texts, levels, conditions = sheet.texts(stratum), {}, {}
        for text in dict.fromkeys(texts):
            stated = matcher.conditions(stratum, text)
            inside = np.all([matcher.holds(c, survey.frame, layout) for c in stated], axis=0)
            if len(found := np.unique(survey.strata[inside[layout.heads]])) != 1:
                raise sheet.error(
                    f"puts an area in {text!r}, which is not a value of {stratum!r} in the data. "
                    "Check its spelling and case."
                )
            levels[text] = int(found[0])
            conditions[levels[text]] = stated
        strata = np.array([levels[text] for text in texts])
        return cls(column, names, stratum, strata, conditions, whole)

    @property
    def tables(self) -> list[MarginTable]:
        """The sizes, which are exact."""
        columns = {unit: sizes[:, None].astype(np.float64) for unit, sizes in self.sizes.items()}
        return [
            MarginTable("areas", [MarginCell((), unit)], sizes, np.zeros_like(sizes), by_area=True)
            for unit, sizes in columns.items()
        ]

    def summed(self, table: MarginTable) -> MarginTable:
        """A table by area as one by stratum, with the cells that all of a stratum's areas have."""
        cells = [
            replace(cell, conditions=stated + cell.conditions)
            for stated in self.stratum_conditions.values()
            for cell in table.cells
        ]
        counts, slack = (
            np.hstack([each[self.strata == level].sum(axis=0) for level in self.stratum_conditions])
            for each in (table.counts, table.slack)
        )
        whole = MarginTable(table.name, cells, counts[None], slack[None])
        return whole.take(np.flatnonzero(~np.isnan(counts)))


def read_margins(request: ModelRequest, matcher: Matcher, areas: Areas | None) -> list[MarginTable]:
    """First a table for each set of columns in `margins`, then those of `margin_tables`."""
    groups: dict[tuple[Unit, frozenset[str]], list[Margin]] = {}
    for margin in request.margins:
        groups.setdefault((margin.unit, frozenset(margin.where)), []).append(margin)
    stated = [
        (
            f"{unit} by {', '.join(margins[0].where)}",
            [stated_cell(margin) for margin in margins],
            np.array([[margin.count for margin in margins]]),
            False,
        )
        for (unit, _), margins in groups.items()
    ]
    for name, rows in request.margin_tables.items():
        sheet = _Sheet(f"The table {name!r}", "margin_tables", rows)
        by_area = areas is not None and areas.column in sheet.header
        stated += [
            (name, cells, counts, by_area)
            for cells, counts in _cross_tables(sheet, matcher, areas if by_area else None)
        ]
    tables = [
        MarginTable(name, cells, counts, request.margin_tolerance * counts + ROUNDING, by_area)
        for name, cells, counts, by_area in stated
    ]
    _check_limits(tables, areas)
    return tables


def stated_cell(margin: Margin) -> MarginCell:
    return MarginCell(tuple(margin.conditions()), margin.unit)


def _cross_tables(
    sheet: "_Sheet", matcher: Matcher, areas: Areas | None
) -> Iterator[tuple[list[MarginCell], Floats]]:
    """For each unit that the sheet counts, its cells, and its counts by area and cell."""
    places = np.zeros(len(sheet.rows) - 1, dtype=np.intp)
    columns = [name for name in sheet.header if name not in UNITS]
    sheet.check_unique([*map(", ".join, zip(*map(sheet.texts, columns), strict=True))])
    if areas:
        index = {name: place for place, name in enumerate(areas.names)}
        if unknown := [name for name in sheet.texts(areas.column) if name not in index]:
            raise sheet.error(f"has the area {unknown[0]!r}, which `areas` lacks.")
        places = np.array([index[name] for name in sheet.texts(areas.column)])
        columns = [name for name in columns if name not in (areas.column, areas.stratum)]
    positions: dict[tuple[str, ...], int] = {}
    keys = [row[1:] for row in zip(places, *map(sheet.texts, columns), strict=True)]
    cell_of = [positions.setdefault(key, len(positions)) for key in keys]
    if len(positions) > MAX_CELLS:
        raise sheet.error(f"has over {MAX_CELLS:,} cells. Join some.")
    conditions = [
        tuple(c for pair in zip(columns, key, strict=True) for c in matcher.conditions(*pair))
        for key in positions
    ]
    for unit in (unit for unit in UNITS if unit in sheet.header):
        counts = np.full((len(areas.names) if areas else 1, len(positions)), np.nan)
        counts[places, cell_of] = sheet.counts(unit)
        yield [MarginCell(each, unit) for each in conditions], counts


def _check_limits(tables: list[MarginTable], areas: Areas | None) -> None:
    of_areas = sum(len(table.cells) for table in tables if table.by_area)
    strata = len(areas.stratum_conditions) if areas else 1
    limits = {
        "for the whole population": (sum(len(t.cells) for t in tables) - of_areas, MAX_CELLS),
        "for each area": (of_areas, min(MAX_AREA_CELLS, MAX_STRATUM_CELLS // strata)),
    }
    for scope, (cells, most) in limits.items():
        if cells > most:
            raise InvalidRequest(
                f"The margins have {cells:,} cells {scope}, and the limit is {most:,}. Join some.",
                field="margin_tables",
            )


def _plain(number: str) -> int | float:
    return float(number) if "." in number or len(number) > 18 else int(number)


@dataclass(frozen=True)
class _Sheet:
    """A header and rows of text, with errors that say which table is meant."""

    title: str
    field: str
    rows: CountRows

    @cached_property
    def header(self) -> list[str]:
        return [name or "" for name in self.rows[0]]

    def error(self, fault: str) -> InvalidRequest:
        return InvalidRequest(f"{self.title} {fault}", field=self.field)

    def texts(self, column: str) -> list[str]:
        position = self.header.index(column)
        return [row[position] or "" for row in self.rows[1:]]

    def counts(self, unit: Unit) -> Floats:
        texts = self.texts(unit)
        wrong = [text for text in texts if not _COUNT.fullmatch(text)]
        if all(map(_THOUSANDS.fullmatch, texts)):  # 1.250 may well mean 1250
            wrong = [text for text in texts if "." in text]
        if wrong:
            raise self.error(
                f"has {wrong[0]!r} under `{unit}`. Write counts as in 1250, with no separator of "
                "thousands, and leave out a row whose count is unknown."
            )
        return np.array(texts, dtype=np.float64)

    def check_unique(self, keys: list[str]) -> None:
        seen = set()
        for key in keys:
            if key in seen:
                raise self.error(f"has two rows for {key!r}. Keep one.")
            seen.add(key)
