"""What a set is to be, from the policy and the request alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from veilstat.core.arrays import Integers
from veilstat.core.errors import InvalidRequest
from veilstat.dp.tables.margins import Margins, WantedTable
from veilstat.dp.tables.variables import CategoryList, Dimension, TableVariable, Values
from veilstat.privacy.contributions import ONE_ROW_A_UNIT, RowWeight
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.expressions import Expression, describe
from veilstat.privacy.plan.operations import MAX_LIST_LENGTH
from veilstat.privacy.plan.terms import OnGrid, Sum, portion
from veilstat.privacy.plan.work import MAX_QUERY_STEPS, check_work

MAX_CELLS = 4_000_000
MAX_DIMENSIONS = 12

_FEWEST_SELECTED = 5  # a set must leave room for this many values of each undeclared column
_BYTES_IN_FIGURES = 30  # a cell's value and interval as CSV, and its value in the workbook
_SELECTION_SHARE, _CAP_SHARE = Fraction(1, 4), Fraction(1, 8)
# Where cells weigh equally, this much more weight is spread evenly over the tables. Without it the
# total and the one-way margins are hardly measured, and so cannot keep empty cells' bias out.
_EVEN_WEIGHT = 1 / 8


@dataclass(frozen=True)
class Quantity:
    """What the cells hold: rows, or an amount within bounds."""

    amount: Expression | None = None
    bounds: tuple[float, float] = (0, 1)
    filter: Expression | None = None


@dataclass(frozen=True)
class SetLayout:
    """The joint table, and the tables that are wanted from it."""

    dimensions: Sequence[Dimension]
    wanted: Sequence[Sequence[TableVariable]]
    weights: Sequence[float] | None
    """None if every cell matters equally."""

    @cached_property
    def margins(self) -> Margins:
        return Margins([dimension.axis for dimension in self.dimensions])

    @cached_property
    def tables(self) -> list[WantedTable]:
        """As they are expected to be published."""
        rows = [[self.categories(item).expected for item in own] for own in self.wanted]
        cells = [math.prod(map(len, own)) for own in rows]
        floor = _EVEN_WEIGHT * sum(cells) / len(cells)
        weights = self.weights or [count + floor for count in cells]
        return list(map(self.table, self.wanted, rows, weights))

    def table(
        self, variables: Sequence[TableVariable], rows: Sequence[Integers], weight: float = 1
    ) -> WantedTable:
        """Of the categories at the positions `rows`, for each variable."""
        members = [axis.sums[0] for axis in self.margins.axes]
        levels = [0] * len(members)
        for variable, own in zip(variables, rows, strict=True):
            position, categories = self.position(variable), self.categories(variable)
            members[position], levels[position] = categories.members[own], categories.level
        return WantedTable(members, tuple(levels), weight)

    def position(self, variable: TableVariable) -> int:
        """Of its axis."""
        return [dimension.key for dimension in self.dimensions].index(variable.key)

    def categories(self, variable: TableVariable) -> CategoryList:
        return self.dimensions[self.position(variable)].categories[variable]

    def cell_count(self, variables: Sequence[TableVariable]) -> int:
        return math.prod(len(self.categories(variable).labels) for variable in variables)

    def size(self, wanted: Sequence[Sequence[TableVariable]]) -> int:
        """The cells that these tables need: all margins of their joint table, or their own."""
        used = {self.position(variable) for variables in wanted for variable in variables}
        margins = Margins([self.dimensions[position].axis for position in used])
        # A table's variances take a number for each pair of the margins that it contains.
        pairs = (math.prod(self.categories(v).level + 1 for v in own) ** 2 for own in wanted)
        return max(margins.cell_count, sum(map(self.cell_count, wanted)), sum(pairs))


@dataclass(frozen=True)
class SetDesign:
    wanted: Sequence[Sequence[TableVariable]]
    weights: Sequence[float] | None
    values: Mapping[Expression, Values | None]
    """For each key. None if they must be selected privately."""
    quantities: Sequence[Quantity]
    filter: Expression | None
    is_user_level: bool
    cap: int | None
    survey_weight: OnGrid | None
    ruled_out_bands: Mapping[Expression, Sequence[int]] = field(default_factory=dict, kw_only=True)
    whole_share: Fraction = ALL
    most_published: int = MAX_CELLS
    """A limit on the tables' own cells, to which selected values are cut."""
    shows_unselected: bool = False
    """Whether the values that selection missed always get a line, as they may be a whole region."""

    @property
    def unlisted_keys(self) -> list[Expression]:
        return [key for key, values in self.values.items() if values is None]

    @property
    def selection_share(self) -> Fraction:
        return self.whole_share * _SELECTION_SHARE * bool(self.unlisted_keys)

    @property
    def cap_share(self) -> Fraction:
        return self.whole_share * _CAP_SHARE * (self.cap is None)

    @property
    def quantity_share(self) -> Fraction:
        return (self.whole_share - self.selection_share - self.cap_share) / len(self.quantities)

    @property
    def shares(self) -> dict[str, Fraction]:
        return {
            "selecting values": self.selection_share,
            "choosing the cap": self.cap_share,
            "the tables": self.quantity_share * len(self.quantities),
        }

    def threshold(self, meter: Meter) -> int:
        """The noisy count that a value needs, where values are selected."""
        each = Fraction(1, len(self.unlisted_keys))
        return meter.threshold(self.selection_share * each, each)

    @cached_property
    def least_layout(self) -> SetLayout:
        """The layout itself if nothing is selected, and else one with a few stand-in values."""
        return self.layout(dict.fromkeys(self.unlisted_keys, tuple(range(_FEWEST_SELECTED))))

    @property
    def expected_bytes(self) -> int:
        """About what the files take. Every row of a table repeats its labels."""
        layout, size = self.least_layout, 0
        for variables in self.wanted:
            labels = (layout.categories(variable).labels for variable in variables)
            keys = sum(1 + max(len(str(label).encode()) for label in own) for own in labels)
            size += layout.cell_count(variables) * (keys + _BYTES_IN_FIGURES)
        return size

    def layout(self, selected: Mapping[Expression, Values]) -> SetLayout:
        variables = dict.fromkeys(variable for table in self.wanted for variable in table)
        dimensions = [
            Dimension(
                [item for item in variables if item.key == key],
                selected.get(key, own or ()),
                self.ruled_out_bands.get(key, ()),
                expects_unlisted=own is None and self.shows_unselected,
            )
            for key, own in self.values.items()
        ]
        return SetLayout(dimensions, self.wanted, self.weights)

    def row_weight(self, quantity: Quantity, cap: int) -> RowWeight:
        if not (self.is_user_level or self.survey_weight or quantity.amount):
            return ONE_ROW_A_UNIT
        return RowWeight.of(cap, self.survey_weight, is_user_level=self.is_user_level)

    def total(self, quantity: Quantity, cap: int) -> Sum:
        """A row adds at most its weight, in absolute value."""
        term = self.row_weight(quantity, cap).term
        if quantity.amount is not None:
            term = portion(term, OnGrid.from_zero(quantity.amount, *quantity.bounds))
        return Sum(term, quantity.filter)

    def worth(self, quantity: Quantity) -> float:
        """What 1 in such a total stands for."""
        return self.row_weight(quantity, 1).worth * max(-quantity.bounds[0], quantity.bounds[1])

    def row_expressions(self) -> list[Expression]:
        """What is worked out for each row, or no less than that."""
        keys = [
            key
            for dimension in self.least_layout.dimensions
            for key in (
                [*[dimension.key] * 3, dimension.band_key()]
                if dimension.key in self.unlisted_keys
                else dimension.scanned_keys()
            )
        ]
        parts = (part for item in self.quantities for part in (item.amount, item.filter))
        return list(filter(None, (self.filter, *keys, *parts)))

    def check_limits(self) -> None:
        if len(self.values) > MAX_DIMENSIONS:
            raise InvalidRequest(
                f"The tables use {len(self.values)} columns, and a set may use {MAX_DIMENSIONS}."
            )
        for key, values in self.values.items():
            if len(values or ()) > MAX_LIST_LENGTH:
                raise InvalidRequest(
                    f"{describe(key)} has {len(values or ()):,} values, and a column of a set may "
                    f"have {MAX_LIST_LENGTH:,}."
                )
        layout = self.least_layout
        kept: list[Sequence[TableVariable]] = []
        too_large: list[Sequence[TableVariable]] = []
        for table in self.wanted:
            (kept if layout.size([*kept, table]) <= MAX_CELLS else too_large).append(table)
        if too_large:
            raise InvalidRequest(
                f"Together the tables need {layout.size(self.wanted):,} cells, and a set may have "
                f"{MAX_CELLS:,}. It would fit without {'; '.join(map(title, too_large))}. All of "
                "a set's columns are crossed, so split it, merge categories, or give a geography's "
                "levels as groups of its finest column."
            )
        check_work(self.row_expressions(), MAX_QUERY_STEPS)


def title(variables: Sequence[TableVariable]) -> str:
    return " by ".join(variable.name for variable in variables) or "Total"
