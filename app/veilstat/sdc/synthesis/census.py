"""All that a request knows of the population, the sample's fit to it, and the file's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from veilstat.core.arrays import Flags, Floats
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.synthesis.calibration import rake
from veilstat.sdc.synthesis.contradictions import check_agreement
from veilstat.sdc.synthesis.margins import (
    ROUNDING,
    Areas,
    MarginCell,
    MarginTable,
    Matcher,
    read_margins,
    stated_cell,
)
from veilstat.sdc.synthesis.schemas import MarginFit, MarginTableFit, ModelRequest
from veilstat.sdc.synthesis.survey import Survey

_LEAST_SAMPLED = 3
"""A model may be unable to fill a cell that fewer real households fall in."""
_LEAST_TOLERANCE = 0.01


@dataclass(frozen=True)
class CensusFit:
    margins: list[MarginFit]
    tables: list[MarginTableFit]
    notes: list[str]


@dataclass(frozen=True)
class Census:
    survey: Survey
    request: ModelRequest
    tables: list[MarginTable]
    """Those of the whole population come before those by area."""
    areas: Areas | None

    @classmethod
    def read(cls, survey: Survey, request: ModelRequest) -> Self:
        areas = Areas.read(request.areas, survey) if request.areas else None
        tables = read_margins(request, Matcher(survey.variables), areas)
        census = cls(survey, request, sorted(tables, key=lambda table: table.by_area), areas)
        for table in tables:
            census._check_values(table)
        check_agreement(tables, areas, survey)
        return census

    @property
    def matcher(self) -> Matcher:
        return Matcher(self.survey.variables)

    @cached_property
    def overall(self) -> MarginTable:
        """The cells of all tables of the whole population."""
        return _joined([table for table in self.tables if not table.by_area], 1)

    @cached_property
    def local(self) -> MarginTable:
        """The cells of all tables by area."""
        places = len(self.areas.names) if self.areas else 0
        return _joined([table for table in self.tables if table.by_area], places)

    @cached_property
    def weights(self) -> Floats:
        """Of the real rows, calibrated."""
        layout, weights = self.survey.sample.layout, self.survey.sample.weights
        if not self._raked_tables:
            return weights
        design = layout.sum(weights) / layout.sizes
        cells = [cell for table in self._raked_tables for cell in table.cells]
        members = self.matcher.members(cells, self.survey.frame, layout)
        targets = np.hstack([self._reachable(table) for table in self._raked_tables])
        start = design * self._growth(design)
        if self.areas:  # a stratum with no area has no people, but still informs the models
            start[~np.isin(self.survey.strata, self.areas.strata)] *= 1e-6
        raked = rake(members, layout.sizes, start, targets)
        raked = rake(members, layout.sizes, raked, targets)  # what the ridge held back
        raked *= self._growth(raked)
        calibrated: Floats = weights * (raked / design)[layout.of_row]
        return calibrated

    def fit(self, achieved: Floats, scale: float) -> CensusFit:
        """How the file meets the margins, which were scaled. Refuses a file that is far off.

        `achieved` has the counts of `overall`, and then those of `local` for each area.
        """
        overall, local = np.split(achieved, [len(self.overall.cells)])
        made = {False: overall[None], True: local.reshape(self.local.counts.shape)}
        of_cell = dict(zip(self.overall.cells, map(float, overall), strict=True))
        margins = [
            MarginFit(margin=str(cell), target=margin.count * scale, achieved=round(of_cell[cell]))
            for margin in self.request.margins
            for cell in [stated_cell(margin)]
        ]
        fits, notes, excesses = [], [], []
        for table in self.tables:
            counts, made[table.by_area] = np.hsplit(made[table.by_area], [len(table.cells)])
            targets = table.counts * scale
            slack = self.request.margin_tolerance * targets + ROUNDING
            misses = np.nan_to_num(np.abs(counts - targets) / slack, nan=-1)
            place, cell = np.unravel_index(misses.argmax(), misses.shape)
            area = f"{self.areas.names[place]}: " if self.areas and table.by_area else ""
            furthest = MarginFit(
                margin=f"{area}{table.cells[cell]}",
                target=targets[place, cell],
                achieved=round(float(counts[place, cell])),
            )
            fit = MarginTableFit(
                table=table.name,
                unit=table.unit,
                cells=int(np.sum(misses >= 0)),
                missed=int(np.sum(misses > 1)),
                furthest=furthest,
            )
            fits.append(fit)
            excesses.append(float(np.nansum(np.maximum(misses - 1, 0) * slack)))
            if fit.missed:
                notes.append(self._note(table, fit))
        for table, fit, excess in zip(self.tables, fits, excesses, strict=True):
            if excess > 0 and excess > self._excusable(table, scale):
                raise self._refusal(table, fit.furthest)
        return CensusFit(margins, fits, notes)

    @cached_property
    def _raked_tables(self) -> list[MarginTable]:
        """Areas are not in the sample, so their tables count by stratum."""
        if (areas := self.areas) is None:
            return self.tables
        tables = (areas.summed(t) if t.by_area else t for t in areas.tables + self.tables)
        return [table for table in tables if table.cells]

    def _sampled(self, cells: list[MarginCell], weights: Floats | None = None) -> Floats:
        """How many real households fall in each cell or, with their weights, its count."""
        members = self.matcher.members(cells, self.survey.frame, self.survey.sample.layout)
        sums: Floats = (members > 0).sum(axis=0) if weights is None else weights @ members
        return sums

    def _unsampled(self, table: MarginTable, least: int) -> Flags:
        wanted: Flags = np.nansum(table.counts, axis=0) > 0
        return wanted & (self._sampled(table.cells) < least)

    def _growth(self, weights: Floats) -> float:
        """The factor that brings the weights to the total of the tables that count everybody."""
        layout, frame = self.survey.sample.layout, self.survey.frame
        if self.areas:
            unit, sizes = next(iter(self.areas.sizes.items()))
            return float(sizes.sum() / (weights @ layout.sizes ** (unit == "people")))
        for unit, each in (("people", layout.sizes), ("households", layout.sizes**0)):
            totals = [
                max(table.counts.sum(), 1)
                for table in self.tables
                if table.unit == unit
                and np.array_equal(
                    self.matcher.members(table.cells, frame, layout).sum(axis=1), each
                )
            ]
            if totals:
                return float((min(totals) + max(totals)) / 2 / (weights @ each))
        return 1.0

    def _reachable(self, table: MarginTable) -> Floats:
        """The counts, with those of empty cells shared among the others of their stratum."""
        counts, empty = table.counts[0].copy(), self._unsampled(table, 1)
        stratum = self.survey.stratum.name
        strata = [[c for c in cell.conditions if c.column == stratum] for cell in table.cells]
        for cell in np.flatnonzero(empty):
            others = ~empty & np.array([each == strata[cell] for each in strata])
            counts[others] *= 1 + counts[cell] / max(counts[others].sum(), 1)
            counts[cell] = 0
        reachable: Floats = counts
        return reachable

    def _check_values(self, table: MarginTable) -> None:
        """A value that no real row has may be rare. If it has a large count, it is a mistake."""
        layout, frame, counts = self.survey.sample.layout, self.survey.frame, table.counts
        unseen: dict[MarginCell, float] = {}
        for index in np.flatnonzero(self._unsampled(table, 1)):
            for condition in table.cells[index].conditions:
                if not self.matcher.holds(condition, frame, layout).any():
                    value = MarginCell((condition,))
                    unseen[value] = unseen.get(value, 0) + np.nansum(counts[:, index])
        for value, people in unseen.items():
            # A lone range, such as that of centenarians, is its table's whole count.
            is_range = value.conditions[0].op not in ("=", "is null")
            total = max(np.nansum(counts), self.survey.sample.weights.sum() * is_range)
            if people > max(self.request.margin_tolerance, _LEAST_TOLERANCE) * total:
                raise InvalidRequest(
                    f"No real row has {value}, for which {table.name!r} counts {people:,.0f} "
                    f"{table.unit}. Check its spelling, leave out rows of totals, or join it with "
                    "a neighbouring margin.",
                    field="margins",
                )

    def _note(self, table: MarginTable, fit: MarginTableFit) -> str:
        furthest, empty = fit.furthest, np.flatnonzero(self._unsampled(table, 1))
        cause = f" No real row has {table.cells[empty[0]]}." if len(empty) else ""
        return (
            f"{table.name!r} is missed by more than the tolerance in {count(fit.missed, 'cell')} "
            f"of {fit.cells:,}. The furthest off is {furthest.margin}, with {furthest.achieved:,} "
            f"for {furthest.target:,.0f}.{cause}"
        )

    @cached_property
    def _thinly_sampled(self) -> float:
        """The counts of the cells that next to no real household falls in."""
        tables = self._raked_tables + [table for table in self.tables if table.by_area]
        return sum(np.nansum(t.counts[:, self._unsampled(t, _LEAST_SAMPLED)]) for t in tables)

    def _excusable(self, table: MarginTable, scale: float) -> float:
        """People who cannot be put in one cell are missed there, and too many in another."""
        tolerance = max(self.request.margin_tolerance, _LEAST_TOLERANCE)
        people = tolerance * np.nansum(table.counts) + 2 * self._thinly_sampled
        return float(people * scale + 2 * self.survey.sample.layout.sizes.max())

    def _refusal(self, table: MarginTable, furthest: MarginFit) -> InvalidRequest:
        """Tables that pull against each other are both missed by the calibrated sample."""
        layout, strain = self.survey.sample.layout, {}
        weights = layout.sum(self.weights) / layout.sizes
        for other in self._raked_tables:
            misses = np.abs(self._sampled(other.cells, weights) - other.counts[0])
            strain[other.name] = misses.sum() / max(other.counts.sum(), 1)
        strain.pop(table.name, None)
        fault = f"The margins {table.name!r} cannot be met by households like the real ones"
        if strain:
            fault += f" together with {max(strain, key=strain.__getitem__)!r}"
        return InvalidRequest(
            f"{fault}: {furthest.margin} came to {furthest.achieved:,} for {furthest.target:,.0f}. "
            "Correct the counts, join small cells, or raise `margin_tolerance`.",
            field="margins",
        )


def _joined(tables: list[MarginTable], places: int) -> MarginTable:
    none = np.zeros((places, 0))
    counts = np.hstack([none, *(table.counts for table in tables)])
    slack = np.hstack([none, *(table.slack for table in tables)])
    return MarginTable("", [cell for table in tables for cell in table.cells], counts, slack)
