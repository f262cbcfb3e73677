"""The order in which columns are drawn."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from veilstat.sdc.synthesis.constraints import Constraint
from veilstat.sdc.synthesis.relations.dependencies import Banding, FunctionalDependency
from veilstat.sdc.synthesis.relations.formulas import Formula
from veilstat.sdc.synthesis.survey import Survey


class DrawingOrder:
    """Age and sex, what the household shares, categories, and amounts last.

    A computed column or a band comes straight after what it follows from, and columns that
    determine each other come together, so that no earlier draw leaves them without a value.
    """

    def __init__(self, survey: Survey, constraints: list[Constraint]) -> None:
        self._survey = survey
        self._placed = {survey.stratum.name: None}
        self._dependents: dict[str, list[str]] = defaultdict(list)
        self._determinants: dict[str, list[str]] = defaultdict(list)
        self._sources = {
            each.target: {*each.expression.terms}
            for each in constraints
            if isinstance(each, Formula)
        }
        for each in constraints:
            if isinstance(each, Banding | FunctionalDependency):
                self._link(each)

    def columns(self) -> list[str]:
        names = sorted(self._survey.columns, key=self._rank)
        for name in names:
            # The coarsest of a hierarchy goes first, since a model draws it best.
            for first in [*self._waiting([name, *self._dependents[name]])[:1], name]:
                if self._sources.get(first, set()) <= self._placed.keys():
                    self._place(first)
        return list(self._placed)[1:]

    def _rank(self, name: str) -> tuple[tuple[int, bool], int, float]:
        """Times come between categories and amounts, the earliest first."""
        column = self._survey.columns[name]
        times = column.cells.numbers[~np.isnan(column.cells.numbers)]
        if self._is_time(name) and len(times):
            return self._tier(name), 1, float(np.median(times))
        return self._tier(name), 2 * bool(column.variable.scale), 0

    def _is_time(self, name: str) -> bool:
        return bool(pa.types.is_temporal(self._survey.variables[name].labels.type))

    def _tier(self, name: str) -> tuple[int, bool]:
        first = self._survey.member_columns
        return first.index(name) if name in first else len(first), name not in self._survey.shared

    def _link(self, relation: Banding | FunctionalDependency) -> None:
        fine, coarse = relation.determinant, relation.dependent
        if isinstance(relation, FunctionalDependency):
            if self._is_time(fine) and self._tier(coarse) >= self._tier(fine):
                self._follow(coarse, fine)  # so that the time is free to follow another
            elif self._tier(coarse) == self._tier(fine):
                self._dependents[fine].append(coarse)
                self._determinants[coarse].append(fine)
        elif self._tier(coarse) >= self._tier(fine):
            self._follow(coarse, fine)

    def _follow(self, name: str, source: str) -> None:
        if name not in self._origins(source) and not (
            self._is_time(name) and self._is_time(source)
        ):
            self._sources.setdefault(name, {source})

    def _origins(self, name: str) -> set[str]:
        origins = {name}
        while more := {s for each in origins for s in self._sources.get(each, ())} - origins:
            origins |= more
        return origins

    def _waiting(self, names: list[str]) -> list[str]:
        """Those still to come, the coarsest first."""
        left = (name for name in names if name not in self._placed and name not in self._sources)
        return sorted(left, key=lambda name: self._survey.variables[name].size)

    def _place(self, name: str) -> None:
        due = [name]
        while due:
            if (name := due.pop()) not in self._placed:
                self._placed[name] = None
                due += reversed(self._waiting(self._determinants[name]))
                due += self._waiting(self._dependents[name])
                due += [n for n, needs in self._sources.items() if needs <= self._placed.keys()]
