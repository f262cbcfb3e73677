"""Comparing released tables with their original. The results are exact: for the owner alone."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import xgboost
from sklearn.metrics import roc_auc_score

from veilstat.core.arrays import Floats, Integers
from veilstat.core.conversion import to_weights
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.utility.distances import Records, choose_tables, distances, summarise
from veilstat.sdc.utility.released import Hierarchy, ReleasedColumn, entropy, read
from veilstat.sdc.utility.schemas import (
    ColumnUtility,
    Discrimination,
    TableDistances,
    TableSummary,
    Utility,
    UtilityScore,
)
from veilstat.sdc.utility.variables import MOST_CATEGORIES, NEW, Categories, ComparedVariable, Level

Weights = str | Floats | None
"""A column of the table, which is then not compared, or checked weights for each row."""

# Tables of one size may together count this many rows, within the bounds below.
_ROWS_COUNTED = 100_000_000
_FEWEST_TABLES, _MOST_TABLES = 20, 250
FEWEST_RECORDS = 50

_MOST_RECORDS = 10_000
_ROUNDS = 40
_PARAMETERS = {
    "objective": "binary:logistic",
    "base_score": 0.5,
    "max_depth": 5,
    "learning_rate": 0.2,
    "min_child_weight": 5,
    # A release often keeps every column's own distribution, so no first split gains anything.
    # Sampled rows and no minimum gain let the trees reach the relations below such a split.
    "subsample": 0.6,
    "reg_lambda": 50,  # or the propensities of equal tables would scatter
    "max_bin": 128,
    "max_cat_to_onehot": 1,
    "nthread": 1,
}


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


def discriminate(
    variables: Sequence[ComparedVariable],
    released_points: Sequence[Floats],
    original_weights: Floats,
    released_weights: Floats,
) -> Discrimination | None:
    """Trains on half of a sample of each table, and is judged on the other half."""
    random = np.random.default_rng(0)
    before, after = _sample(original_weights, random), _sample(released_weights, random)
    if min(len(before), len(after)) < FEWEST_RECORDS:
        return None
    columns = [
        np.append(variable.row_points[before], points[after])
        for variable, points in zip(variables, released_points, strict=True)
    ]
    is_released = np.repeat([False, True], [len(before), len(after)])
    sides = (original_weights[before], released_weights[after])
    weights = np.concatenate([side / side.sum() for side in sides]) * 2 * min(map(len, sides))
    held_out = _held_out(variables, columns, random)

    features = np.column_stack([_feature(*pair) for pair in zip(variables, columns, strict=True)])
    training = xgboost.DMatrix(
        features[~held_out],
        is_released[~held_out],
        weight=weights[~held_out],
        feature_types=["c" if v.level is Level.CATEGORY else "q" for v in variables],
        enable_categorical=True,
        nthread=1,
    )
    trees = xgboost.train(_PARAMETERS, training, _ROUNDS)
    propensity = trees.inplace_predict(features[held_out])
    auc = roc_auc_score(is_released[held_out], propensity, sample_weight=weights[held_out])

    scores = trees.get_score(importance_type="total_gain")
    gains = np.array([scores.get(f"f{column}", 0.0) for column in range(len(variables))])
    return Discrimination(
        auc=max(0.5, float(auc)),
        pmse=float(np.average(np.square(propensity - 0.5), weights=weights[held_out])),
        telling_columns={
            variables[column].name: float(gains[column] / gains.sum())
            for column in np.argsort(-gains)[:5]
            if gains[column] > 0 and auc > 0.55
        },
    )


def _sample(weights: Floats, random: np.random.Generator) -> Integers:
    rows = np.flatnonzero(weights)
    return random.choice(rows, min(len(rows), _MOST_RECORDS), replace=False)


def _feature(variable: ComparedVariable, points: Floats) -> Floats:
    if variable.level is Level.CATEGORY:
        return np.where(points == NEW, MOST_CATEGORIES + 1, points.clip(max=MOST_CATEGORIES))
    # Ranks, since single precision would blur times and long numbers.
    _, ranks = np.unique(points, return_inverse=True)
    return np.where(np.isnan(points), np.nan, ranks)


def _held_out(
    variables: Sequence[ComparedVariable], columns: Sequence[Floats], random: np.random.Generator
) -> np.ndarray:
    """A record and its released twin stay together: apart, each would teach the wrong answer."""
    digest = np.zeros(len(columns[0]), dtype=np.int64)
    for variable, points in zip(variables, columns, strict=True):
        categories = variable.categories()
        digest += random.integers(2**62, size=len(categories))[categories.of(points).codes]
    _, group, sizes = np.unique(digest, return_inverse=True, return_counts=True)
    together = random.integers(2, size=len(sizes))[group]
    return np.where(sizes[group] <= 2, together, random.integers(2, size=len(group))).astype(bool)
