"""Finds two margins that no population could meet together, whatever the sample looks like."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.count_rows import HOUSEHOLD_SIZE
from veilstat.sdc.synthesis.margins import Areas, MarginCell, MarginTable, Matcher
from veilstat.sdc.synthesis.schemas import RuleCondition
from veilstat.sdc.synthesis.survey import Survey


@dataclass(frozen=True)
class CellGeometry:
    """Cells as boxes among all combinations of the values that the columns hold."""

    kinds: dict[str, int]
    """By column, how many kinds of value the conditions tell apart."""
    admitted: dict[RuleCondition, Flags]

    @classmethod
    def of(cls, tables: list[MarginTable], survey: Survey) -> Self:
        by_column: dict[str, dict[RuleCondition, None]] = {}
        for condition in (c for table in tables for cell in table.cells for c in cell.conditions):
            by_column.setdefault(condition.column, {})[condition] = None
        matcher, frame, layout = Matcher(survey.variables), survey.frame, survey.sample.layout
        kinds: dict[str, int] = {}
        admitted: dict[RuleCondition, Flags] = {}
        for column, conditions in by_column.items():
            held = np.array([matcher.holds(each, frame, layout) for each in conditions])
            packed = np.ascontiguousarray(np.packbits(held, axis=0).T)
            _, rows = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)
            kinds[column] = len(rows)
            admitted |= zip(conditions, held[:, rows], strict=True)
        return cls(kinds, admitted)

    def volumes(self, table: MarginTable) -> Floats:
        volumes = np.ones(len(table.cells))
        for column in table.columns:
            volumes *= self._sides(table, column).mean(axis=1)
        return volumes

    def overlaps(self, first: MarginTable, second: MarginTable) -> Floats:
        """The volume that each cell of the first shares with each of the second."""
        shared = np.ones((len(first.cells), len(second.cells)))
        for column in first.columns | second.columns:
            shared *= (
                self._sides(first, column) @ self._sides(second, column).T / self.kinds[column]
            )
        return shared

    def _sides(self, table: MarginTable, column: str) -> Floats:
        sides = np.ones((len(table.cells), self.kinds[column]))
        for side, cell in zip(sides, table.cells, strict=True):
            for condition in cell.conditions:
                if condition.column == column:
                    side *= self.admitted[condition]
        return sides


def check_agreement(tables: list[MarginTable], areas: Areas | None, survey: Survey) -> None:
    """Refuse if cells count more than other cells that contain them, by more than both's slack."""
    tables = tables + (areas.tables if areas else [])
    summed = [areas.summed(table) for table in tables if table.by_area] if areas else []
    geometry = CellGeometry.of(tables + summed, survey)
    # A household may have members in several cells of any other column.
    shared = survey.shared | {HOUSEHOLD_SIZE} if survey.sample.layout.has_families else None
    layers = [
        layer
        for table in tables
        if table.unit == "people" or shared is None or table.columns <= shared
        for layer in _disjoint_layers(table, geometry)
    ]
    for outer, inner in product(layers, layers):
        if outer is inner or outer.unit != inner.unit:
            continue
        if areas and outer.by_area != inner.by_area:
            outer, inner = (areas.summed(t) if t.by_area else t for t in (outer, inner))
        _check_pair(outer, inner, geometry, areas)


def _disjoint_layers(table: MarginTable, geometry: CellGeometry) -> list[MarginTable]:
    """The table's cells, dealt into tables in which nobody is counted twice."""
    meets = geometry.overlaps(table, table) > 0
    layer_of = np.zeros(len(table.cells), dtype=np.intp)
    for cell in range(1, len(layer_of)):
        taken = np.bincount(layer_of[:cell][meets[cell, :cell]], minlength=cell + 1)
        layer_of[cell] = (taken == 0).argmax()
    return [table.take(np.flatnonzero(layer_of == layer)) for layer in range(layer_of.max() + 1)]


def _check_pair(
    outer: MarginTable, inner: MarginTable, geometry: CellGeometry, areas: Areas | None
) -> None:
    overlaps, volumes = geometry.overlaps(outer, inner), geometry.volumes(inner)
    contained = np.flatnonzero((volumes > 0) & (overlaps.sum(axis=0) > volumes * (1 - 1e-9)))
    if not len(contained):
        return
    inner, links = inner.take(contained), csr_array(overlaps[:, contained] > 0)
    _, groups = connected_components(block_array([[None, links], [links.T, None]]), directed=False)
    of_outer, of_inner = np.split(groups, [len(outer.cells)])

    def sums(values: Floats, of_cell: Integers) -> Floats:
        cells = np.arange(len(of_cell))
        grouping = np.ones(len(cells)), (cells, of_cell)
        total: Floats = values @ csr_array(grouping, shape=(len(cells), groups.max() + 1))
        return total

    # People with a value that no real row has could be in any of the inner cells.
    unplaced = np.nansum(outer.counts[:, geometry.volumes(outer) == 0], axis=1, keepdims=True)
    most = sums(outer.counts + outer.slack, of_outer) + unplaced
    excess = np.nan_to_num(sums(np.nan_to_num(inner.counts - inner.slack), of_inner) - most)
    if excess.max() <= 0:
        return
    place, group = np.unravel_index(excess.argmax(), excess.shape)
    first, second = (
        table.take(np.flatnonzero(of_cell == group))
        for table, of_cell in ((outer, of_outer), (inner, of_inner))
    )
    where = f" in {areas.names[place]!r}" if areas and outer.by_area else ""
    raise InvalidRequest(
        f"The margins {first.name!r} and {second.name!r} contradict each other{where}. The first "
        f"has {_stated(first, int(place))}, and the second has {_stated(second, int(place))} among "
        "them. Correct one, or raise `margin_tolerance` if they are only rounded.",
        field="margins",
    )


def _stated(table: MarginTable, place: int) -> str:
    first, *others = table.cells
    common = tuple(c for c in first.conditions if all(c in cell.conditions for cell in others))
    tests = f" with {MarginCell(common)}" if common else ""
    return f"{np.nansum(table.counts[place]):,.0f} {table.unit}{tests}"
