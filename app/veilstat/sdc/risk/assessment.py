"""Every measure of one table, class by class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine, greatest_by
from veilstat.core.equivalence import EquivalenceClasses, equivalence_classes
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk.diversity import ValueCounts, value_counts
from veilstat.sdc.risk.individual import household_risk, individual_risk
from veilstat.sdc.risk.microdata import CodedVariable, Microdata
from veilstat.sdc.risk.population.determined import Dependency
from veilstat.sdc.risk.population.estimate import (
    Chances,
    PopulationModel,
    SamplingDesign,
    Uniqueness,
)
from veilstat.sdc.risk.request import RiskRequest
from veilstat.sdc.risk.suda import SudaScores, suda_scores
from veilstat.sdc.risk.uniques import Uniques, find_uniques, members
from veilstat.sdc.risk.wildcard import wildcard_sizes

Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class AttributeDisclosure:
    """What each class gives away about one sensitive column."""

    ordered: bool
    distinct_l: Integers
    entropy_l: Floats
    recursive_c: Floats
    t: Floats

    @classmethod
    def of(cls, counts: ValueCounts, recursive_l: int, *, ordered: bool) -> Self:
        return cls(
            ordered=ordered,
            distinct_l=counts.distinct_l(),
            entropy_l=counts.entropy_l(),
            recursive_c=counts.recursive_c(recursive_l),
            t=counts.t(ordered=ordered),
        )


@dataclass(frozen=True)
class Subset:
    keys: Sequence[int]
    uniques: int


@dataclass(frozen=True)
class PopulationRisk:
    """Chances are for each class, and then for each supplied record that is in no class."""

    uniqueness: Uniqueness
    by_subset: Sequence[Uniqueness]
    determined: Sequence[Dependency]
    keys_fix_cluster: bool
    chances: Chances
    copula_chances: Chances
    supplied: Integers
    """Each supplied record's place among the chances."""


@dataclass(frozen=True)
class Assessment:
    request: RiskRequest
    data: Microdata
    classes: EquivalenceClasses
    sizes: Integers
    """Each class's fk, by the request's rule for missing cells."""
    weighted_sizes: Floats | None
    risk: Floats
    household_risk: Floats | None
    """For each row."""
    disclosures: Mapping[str, AttributeDisclosure]
    uniques: Uniques
    sampling_fraction: float
    suda: SudaScores
    worst_subsets: Sequence[Subset]
    population: PopulationRisk | None

    def names(self, keys: Sequence[int]) -> list[str]:
        return [self.request.quasi_identifiers[key] for key in keys]


def assess(data: Microdata, request: RiskRequest, progress: Progress) -> Assessment:
    keys, wildcard = data.key_codes, request.missing == "wildcard"
    progress(0, "Counting classes")
    classes = equivalence_classes(keys, data.units)
    fraction = _sampling_fraction(request, classes, data.weights)
    supplied = data.code_records(request.records)
    sizes, weighted_sizes = _sizes(keys, classes, data.weights, wildcard=wildcard)
    risk = individual_risk(sizes, weighted_sizes)

    searched = 0.3 if request.population_size else 1
    uniques = find_uniques(
        keys,
        classes,
        skip_missing=wildcard,
        max_size=request.max_msu_size,
        progress=lambda done: progress(searched * done, "Finding minimal sample uniques"),
    )
    worst, population = _worst_subsets(uniques, len(keys), classes, sizes), None
    if request.population_size:
        population = _population(
            data,
            classes,
            sizes,
            SamplingDesign(request.population_size, data.weights, data.clusters),
            supplied,
            worst,
            lambda done: progress(searched + (1 - searched) * done, "Modelling the population"),
        )
    return Assessment(
        request=request,
        data=data,
        classes=classes,
        sizes=sizes,
        weighted_sizes=weighted_sizes,
        risk=risk,
        household_risk=_household_risk(classes, risk, data.households) if data.households else None,
        disclosures={
            column.name: _disclosure(classes, column, request.recursive_l)
            for column in data.sensitive
        },
        uniques=uniques,
        sampling_fraction=fraction,
        suda=suda_scores(uniques, len(keys), classes.sizes, fraction),
        worst_subsets=worst,
        population=population,
    )


def _sampling_fraction(
    request: RiskRequest, classes: EquivalenceClasses, weights: Floats | None
) -> float:
    population = request.population_size
    if population is not None and population < classes.people:
        raise InvalidRequest(
            f"The population of {population:,} is smaller than the table's {classes.people:,} "
            "people. Give the size of the population that they were drawn from.",
            field="population_size",
        )
    if request.sampling_fraction is not None:
        return request.sampling_fraction
    if population is not None:
        return classes.people / population
    if weights is None:
        return 1.0
    return min(float(classes.sizes.sum() / classes.weighted_sizes(weights).sum()), 1.0)


def _sizes(
    keys: Sequence[Coded], classes: EquivalenceClasses, weights: Floats | None, *, wildcard: bool
) -> tuple[Integers, Floats | None]:
    if wildcard and any(key.missing is not None for key in keys):
        sizes, weighted_sizes = wildcard_sizes(keys, classes, weights)
        return sizes, None if weights is None else weighted_sizes
    return classes.sizes, None if weights is None else classes.weighted_sizes(weights)


def _household_risk(classes: EquivalenceClasses, risk: Floats, households: Coded) -> Floats:
    by_person = classes.worst_by_person(risk)
    if classes.units is None:
        return household_risk(by_person, households)
    residents = combine([households, classes.units])
    by_resident = greatest_by(residents, by_person[classes.units.codes])
    homes = households.take(residents.representatives())
    return household_risk(by_resident, homes)[residents.codes]


def _disclosure(
    classes: EquivalenceClasses, column: CodedVariable, recursive_l: int
) -> AttributeDisclosure:
    return AttributeDisclosure.of(
        value_counts(classes, column.coded), recursive_l, ordered=column.ordered
    )


def _worst_subsets(
    uniques: Uniques, keys: int, classes: EquivalenceClasses, sizes: Integers
) -> list[Subset]:
    """The worst of each size that was searched, and then all the keys."""
    worst = []
    for size in range(1, uniques.max_size + 1):
        at = np.argmax(np.where(uniques.sizes == size, uniques.people, -1))
        worst.append(Subset(members(int(uniques.subsets[at])), int(uniques.people[at])))
    if uniques.max_size < keys:
        worst.append(Subset(range(keys), classes.people_in(sizes == 1)))
    return worst


def _population(
    data: Microdata,
    classes: EquivalenceClasses,
    sizes: Integers,
    design: SamplingDesign,
    supplied: Integers,
    subsets: Sequence[Subset],
    progress: Callable[[float], None],
) -> PopulationRisk:
    keys, ordered = data.key_codes, [key.ordered for key in data.keys]
    places = _classes_of(supplied, keys, classes)
    outside = places < 0
    places[outside] = classes.of_row.size + np.arange(np.count_nonzero(outside))
    progress(0)
    model = PopulationModel(keys, ordered, classes, sizes, design, supplied[:, outside])
    chances, copula_chances = model.chances(), model.copula_chances()

    by_subset = []
    for done, subset in enumerate(subsets[:-1], start=1):
        progress(done / len(subsets))
        uniqueness = model.uniqueness
        if sizes is not classes.sizes or not set(model.kept) <= set(subset.keys):
            chosen = [keys[key] for key in subset.keys]
            coarser = equivalence_classes(chosen, data.units)
            order = [ordered[key] for key in subset.keys]
            uniqueness = PopulationModel(chosen, order, coarser, coarser.sizes, design).uniqueness
        by_subset.append(uniqueness.at_most(subset.uniques / classes.people))
    return PopulationRisk(
        uniqueness=model.uniqueness,
        by_subset=[*by_subset, model.uniqueness],
        determined=model.determined,
        keys_fix_cluster=model.keys_fix_cluster,
        chances=chances,
        copula_chances=copula_chances,
        supplied=places,
    )


def _classes_of(records: Integers, keys: Sequence[Coded], classes: EquivalenceClasses) -> Integers:
    """The class that has each record's values, or -1."""
    rows = classes.of_row.representatives()
    together = combine(
        Coded(np.append(key.codes[rows], codes) + 1, key.size + 1)
        for key, codes in zip(keys, records, strict=True)
    )
    class_of = np.full(together.size, -1)
    class_of[together.codes[: len(rows)]] = np.arange(len(rows))
    return class_of[together.codes[len(rows) :]]
