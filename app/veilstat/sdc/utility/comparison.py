"""Comparing released tables with their original. The results are exact: for the owner alone."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats
from veilstat.core.conversion import to_weights
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.utility.classifier import discriminate
from veilstat.sdc.utility.distances import Records, choose_tables, distances, summarise
from veilstat.sdc.utility.released import Hierarchy, ReleasedColumn, entropy, read
from veilstat.sdc.utility.schemas import (
    ColumnUtility,
    TableDistances,
    TableSummary,
    Utility,
    UtilityScore,
)
from veilstat.sdc.utility.variables import MOST_CATEGORIES, Categories, ComparedVariable

Weights = str | Floats | None
"""A column of the table, which is then not compared, or checked weights for each row."""

# Tables of one size may together count this many rows, within the bounds below.
_ROWS_COUNTED = 100_000_000
_FEWEST_TABLES, _MOST_TABLES = 20, 250


class Original:
    """Prepared once, so that a search can compare many released tables with it."""

    def __init__(
        self,
        table: pa.Table,
        *,
        columns: Sequence[str] | None = None,
        categorical: Collection[str] = (),
        identifiers: Collection[str] = (),
        weights: Weights = None,
    ) -> None:
        self.table = table
        self.weights = _weights(table, weights, "original")
        self._names = (
            _other_columns(table, weights) if columns is None else [*dict.fromkeys(columns)]
        )
        self._categorical = categorical
        self._identifiers = identifiers
        self._variables: dict[str, ComparedVariable] = {}

    def compare(
        self,
        released: pa.Table,
        *,
        weights: Weights = None,
        hierarchies: Mapping[str, Hierarchy] | None = None,
    ) -> "Comparison":
        """`released` may have other columns and rows, generalised labels and `*` cells."""
        released_weights = _weights(released, weights, "released")
        offered = _other_columns(released, weights)
        left_out = {
            name: "not in the original" for name in offered if name not in self.table.schema.names
        }
        variables = []
        for name in self._names:
            if name not in offered:
                left_out[name] = "not released"
            elif name in self._identifiers or (variable := self._variable(name)).is_identifier:
                left_out[name] = "an identifier"
            else:
                variables.append(variable)
        if not variables:
            raise InvalidRequest(
                "The tables have no column to compare. They must share a column by name, "
                "and one that is not an identifier."
            )
        random = np.random.default_rng(0)
        hierarchies = hierarchies or {}
        readings = [
            read(v, released[v.name], released_weights, hierarchies.get(v.name, ()), random)
            for v in variables
        ]
        return Comparison(variables, readings, self.weights, released_weights, left_out)

    def _variable(self, name: str) -> ComparedVariable:
        if name not in self._variables:
            nominal = name in self._categorical
            self._variables[name] = ComparedVariable(
                name, self.table[name], self.weights, nominal=nominal
            )
        return self._variables[name]


@dataclass(frozen=True)
class Tabulation:
    """Some columns of both tables, in the same categories."""

    names: list[str]
    categories: list[Categories]
    original: Records
    released: Records


@dataclass(frozen=True)
class Comparison:
    """Each measure is computed when it is first asked for."""

    variables: list[ComparedVariable]
    readings: list[ReleasedColumn]
    original_weights: Floats
    released_weights: Floats
    left_out: dict[str, str]

    @cached_property
    def score(self) -> UtilityScore:
        return UtilityScore(
            one_way=self._one_way.total_variation,
            two_way=(self._two_way or self._one_way).total_variation,
            entropy_lost=self._entropy_lost,
        )

    @cached_property
    def utility(self) -> Utility:
        columns = [
            ColumnUtility(
                **table.model_dump(exclude={"columns"}),
                name=variable.name,
                entropy=entropy(variable.totals),
                entropy_lost=reading.entropy_lost,
                generalised=reading.generalised,
            )
            for variable, reading, table in zip(
                self.variables, self.readings, self._single_columns, strict=True
            )
        ]
        released_points = [reading.row_points for reading in self.readings]
        return Utility(
            original_rows=len(self.original_weights),
            released_rows=len(self.released_weights),
            columns=columns,
            left_out=self.left_out,
            one_way=self._one_way,
            two_way=self._two_way,
            three_way=self._summary(3),
            entropy_lost=self._entropy_lost,
            classifier=discriminate(
                self.variables, released_points, self.original_weights, self.released_weights
            ),
        )

    @cached_property
    def tabulation(self) -> Tabulation:
        return self.tabulate(range(len(self.variables)), MOST_CATEGORIES)

    def tabulate(self, columns: Sequence[int], most_categories: int) -> Tabulation:
        categories = [self.variables[column].categories(most_categories) for column in columns]

        def records(side: Sequence[ComparedVariable | ReleasedColumn], weights: Floats) -> Records:
            pairs = zip(categories, columns, strict=True)
            return Records([one.of(side[at].row_points) for one, at in pairs], weights)

        return Tabulation(
            [self.variables[column].name for column in columns],
            categories,
            records(self.variables, self.original_weights),
            records(self.readings, self.released_weights),
        )

    @cached_property
    def _single_columns(self) -> list[TableDistances]:
        return self._measure([(column,) for column in range(len(self.variables))])

    @cached_property
    def _one_way(self) -> TableSummary:
        return summarise(self._single_columns, len(self.variables))

    @cached_property
    def _two_way(self) -> TableSummary | None:
        return self._summary(2)

    @property
    def _entropy_lost(self) -> float:
        total = sum(entropy(variable.totals) for variable in self.variables)
        lost = sum(reading.entropy_lost for reading in self.readings)
        return min(1.0, lost / total) if total else 0.0

    def tables(self, order: int) -> list[tuple[int, ...]]:
        """The tables of `order` columns that are measured."""
        most = min(max(_ROWS_COUNTED // len(self.original_weights), _FEWEST_TABLES), _MOST_TABLES)
        return choose_tables(len(self.variables), order, most)

    def _summary(self, order: int) -> TableSummary | None:
        possible = math.comb(len(self.variables), order)
        return summarise(self._measure(self.tables(order)), possible) if possible else None

    def _measure(self, tables: Sequence[Sequence[int]]) -> list[TableDistances]:
        both = self.tabulation
        counts = (both.original.tabulate_each(tables), both.released.tabulate_each(tables))
        return [
            TableDistances(**dict(distances(*pair)), columns=[both.names[at] for at in table])
            for table, *pair in zip(tables, *counts, strict=True)
        ]


def _other_columns(table: pa.Table, weights: Weights) -> list[str]:
    weight_column = weights if isinstance(weights, str) else None
    return [name for name in table.column_names if name != weight_column]


def _weights(table: pa.Table, weights: Weights, which: str) -> Floats:
    if table.num_rows == 0:
        raise InvalidRequest(f"The {which} table has no rows, so there is nothing to compare.")
    if isinstance(weights, np.ndarray):
        return weights
    return to_weights(table, weights, f"The {which} table's weights")
