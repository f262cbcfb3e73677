"""Runs the searches for relations, and codes the columns again as the relations need."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags
from veilstat.sdc.synthesis.constraints import Constraint, RuleConstraint
from veilstat.sdc.synthesis.encoding import Encoded, Encoder
from veilstat.sdc.synthesis.relations.ages import AnyKinship, find_age_gaps
from veilstat.sdc.synthesis.relations.dates import DateDigits
from veilstat.sdc.synthesis.relations.dependencies import (
    Banding,
    DependencySearch,
    Determination,
    FunctionalDependency,
)
from veilstat.sdc.synthesis.relations.evidence import Evidence
from veilstat.sdc.synthesis.relations.formula_search import FormulaSearch
from veilstat.sdc.synthesis.relations.formulas import Calendar
from veilstat.sdc.synthesis.relations.orders import find_orders
from veilstat.sdc.synthesis.rules import bind_rules
from veilstat.sdc.synthesis.schemas import ModelRequest, RelationKind, named_columns
from veilstat.sdc.synthesis.survey import Relation, Survey


def with_relations(survey: Survey, request: ModelRequest, rng: np.random.Generator) -> Survey:
    if not request.relations:
        return survey
    finder = _Finder(survey, request, rng)
    finder.dates()
    determinations = list(DependencySearch(finder.evidence()).determinations())
    computed = finder.formulas(determinations)
    finder.dependencies(determinations, computed)
    finder.orders()
    finder.ages()
    return replace(survey, columns=finder.columns, relations=finder.relations)


def _compared_as_numbers(dates: dict[str, DateDigits], request: ModelRequest) -> set[str]:
    """The columns that stay numbers, since the request compares them with what is no such date."""
    conditions = [each for rule in request.rules for each in (*rule.given, *rule.then)]
    conditions += [each for margin in request.margins for each in margin.conditions()]
    numbers = {*named_columns(request)["margin_tables"]}
    for each in conditions:
        if each.column not in dates or (each.values and not dates[each.column].reads(each.values)):
            numbers.add(each.column)
    pairs = [{each.column, each.other} for each in conditions if each.other is not None]
    numbers |= {name for pair in pairs for name in pair if name not in dates}
    while more := {name for pair in pairs if pair & numbers for name in pair} - numbers:
        numbers |= more
    return numbers


class _Finder:
    def __init__(self, survey: Survey, request: ModelRequest, rng: np.random.Generator) -> None:
        self._survey, self._request = survey, request
        self._encoder = Encoder(survey.sample.households, survey.sample.weights, rng)
        self._digits: dict[str, DateDigits] = {}
        self._fixed = {survey.stratum.name, *(total.total for total in request.totals)}
        """The columns whose coding other parts of the model rely on."""
        self.columns = dict(survey.columns)
        self.relations: list[Relation] = []

    def dates(self) -> None:
        sample, request = self._survey.sample, self._request
        found = {
            name: digits
            for name, column in self._survey.columns.items()
            if column.variable.scale and name not in self._fixed
            if (digits := DateDigits.find(sample.table[name], sample.households))
        }
        for name in _compared_as_numbers(found, request):
            found.pop(name, None)
        for name, digits in found.items():
            if self._keep("date", [name], f"{name} is a date, as {digits.pattern}", []):
                self._digits[name] = digits
                self._recode(name, self._encoder.amounts(name, self._values(name)))

    def formulas(self, determinations: list[Determination]) -> set[str]:
        """Returns the columns that are computed."""
        computed = set()
        pairs = [[found.dependent, found.determinant] for found in determinations if found.is_safe]
        for formula in FormulaSearch(self.evidence(), self._survey.shared, self._fixed).formulas():
            name = formula.target
            columns = [name, *formula.expression.terms]
            if columns in pairs and not isinstance(formula.expression, Calendar):
                continue  # both have few values, which a dependency keeps as well
            if self._keep("formula", columns, str(formula), [formula], named_by=1):
                computed.add(name)
                if not self.columns[name].variable.scale:
                    self._recode(name, self._encoder.amounts(name, self._values(name)))
        return computed

    def dependencies(self, determinations: list[Determination], computed: set[str]) -> None:
        banded = [
            (bands.determinant, bands.dependent)
            for bands in DependencySearch(self.evidence()).bands()
            if bands.dependent not in computed
        ]
        barred = computed | self._fixed - {self._survey.stratum.name}
        coded = {
            pair: found
            for found in determinations
            if (pair := (found.determinant, found.dependent)) not in banded
            and barred.isdisjoint(pair)
        }
        self._code_by_value(
            [
                f
                for pair, f in coded.items()
                if f.is_safe and not self._is_ignored("dependency", pair)
            ]
        )
        evidence = self.evidence()
        for pair in banded:
            if bands := Banding.fit(evidence, *pair):
                self._keep("dependency", [*pair], str(bands), [bands])
        for pair, found in coded.items():
            constraints: list[Constraint] = []
            if found.is_safe and not self._is_ignored("dependency", pair):
                columns = self.columns[found.determinant], self.columns[found.dependent]
                constraints.append(FunctionalDependency.fit(*columns, evidence.homes))
            statement = " determines ".join(pair)
            self._keep("dependency", [*pair], statement, constraints, is_safe=found.is_safe)

    def _code_by_value(self, determinations: list[Determination]) -> None:
        rare: dict[str, Flags] = {}
        for found in determinations:
            rare[found.determinant] = found.rare | rare.get(found.determinant, False)
            rare[found.dependent] = found.rare_values | rare.get(found.dependent, False)
        rare.pop(self._survey.stratum.name, None)
        for name, rows in rare.items():
            self._recode(name, self._encoder.codes(self.columns[name], self._values(name), rows))

    def orders(self) -> None:
        evidence = Evidence(self.columns | self._survey.components, self._survey.sample.layout)
        variables = {name: column.variable for name, column in evidence.columns.items()}
        for rule in bind_rules(list(find_orders(evidence)), variables):
            pair = [rule.then.condition.column, str(rule.then.condition.other)]
            self._keep("order", pair, str(rule), [RuleConstraint(rule)])

    def ages(self) -> None:
        age = self._survey.roles.age
        if self._survey.sample.layout.has_families and age in self.columns:
            for gaps in find_age_gaps(self.evidence(), age):
                self._keep("ages", [age, gaps.kinship.name], str(gaps), [gaps, AnyKinship(gaps)])

    def evidence(self) -> Evidence:
        return Evidence(dict(self.columns), self._survey.sample.layout)

    def _values(self, name: str) -> pa.ChunkedArray:
        column = self._survey.sample.table[name]
        return self._digits[name].read(column) if name in self._digits else column

    def _recode(self, name: str, column: Encoded) -> None:
        spelling = self._digits[name].write if name in self._digits else None
        self.columns[name] = replace(column, variable=replace(column.variable, spelling=spelling))

    def _is_ignored(self, kind: RelationKind, columns: Collection[str]) -> bool:
        return not {kind, ":".join([kind, *columns])}.isdisjoint(self._request.ignore_relations)

    def _keep(
        self,
        kind: RelationKind,
        columns: list[str],
        statement: str,
        constraints: list[Constraint],
        *,
        named_by: int = 2,
        is_safe: bool = True,
    ) -> bool:
        """List the relation, and say whether it is kept."""
        kept = is_safe and not self._is_ignored(kind, columns[:named_by])
        name = ":".join([kind, *columns[:named_by]])
        self.relations.append(Relation(name, kind, columns, statement, constraints * kept, kept))
        return kept
