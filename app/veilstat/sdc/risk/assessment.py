"""Every risk measure of one table, for each equivalence class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, combine, greatest_by
from veilstat.core.equivalence import EquivalenceClasses, equivalence_classes
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk import schemas
from veilstat.sdc.risk.diversity import ValueCounts, value_counts
from veilstat.sdc.risk.individual import household_risk, individual_risk
from veilstat.sdc.risk.microdata import Microdata
from veilstat.sdc.risk.population.estimate import (
    MatchProbabilities,
    PopulationModel,
    SamplingDesign,
    Uniqueness,
)
from veilstat.sdc.risk.schemas import RiskRequest
from veilstat.sdc.risk.tracks import track_risk
from veilstat.sdc.risk.uniques import SudaScores, Uniques, find_uniques, members, suda_scores
from veilstat.sdc.risk.wildcard import wildcard_sizes

Progress = Callable[[float, str], None]
_LIKELY = 0.95


@dataclass(frozen=True)
class AttributeDisclosure:
    """The l-diversity and t-closeness of each equivalence class, for one sensitive column."""

    ordered: bool
    distinct_l: Integers
    entropy_l: Floats
    recursive_c: Floats
    t: Floats

    @classmethod
    def of(cls, counts: ValueCounts, recursive_l: int, *, ordered: bool) -> Self:
        c, t = counts.recursive_c(recursive_l), counts.t(ordered=ordered)
        return cls(ordered, counts.distinct_l(), counts.entropy_l(), c, t)


@dataclass(frozen=True)
class PopulationRisk:
    summary: schemas.PopulationUniqueness
    probabilities: MatchProbabilities
    """For each equivalence class, and then for each supplied record that is in none."""
    copula_probabilities: MatchProbabilities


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
    worst_subsets: list[schemas.WorstSubset]
    population: PopulationRisk | None
    tracks: schemas.TrackRisk | None


def assess(data: Microdata, request: RiskRequest, progress: Progress) -> Assessment:
    keys, wildcard = data.key_codes, request.missing == "wildcard"
    tracks = track_risk(data, request, lambda: progress(0, "Measuring the risk of tracks"))
    progress(0, "Counting equivalence classes")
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
    worst, population = _worst_subsets(uniques, request.quasi_identifiers, classes, sizes), None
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
            column.name: AttributeDisclosure.of(
                value_counts(classes, column.coded), request.recursive_l, ordered=column.ordered
            )
            for column in data.sensitive
        },
        uniques=uniques,
        sampling_fraction=fraction,
        suda=suda_scores(uniques, len(keys), classes.sizes, fraction),
        worst_subsets=worst,
        population=population,
        tracks=tracks,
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


def _worst_subsets(
    uniques: Uniques, names: list[str], classes: EquivalenceClasses, sizes: Integers
) -> list[schemas.WorstSubset]:
    """The worst of each size that was searched, and then all the keys."""
    worst = []
    for size in range(1, uniques.max_size + 1):
        at = np.argmax(np.where(uniques.sizes == size, uniques.people, -1))
        worst.append(
            ([names[key] for key in members(int(uniques.subsets[at]))], uniques.people[at])
        )
    if uniques.max_size < len(names):
        worst.append((names, classes.people_in(sizes == 1)))
    return [
        schemas.WorstSubset(
            columns=columns,
            sample_uniques=int(people),
            sample_uniqueness=people / classes.people,
            population_uniqueness=None,
        )
        for columns, people in worst
    ]


def _population(
    data: Microdata,
    classes: EquivalenceClasses,
    sizes: Integers,
    design: SamplingDesign,
    supplied: Integers,
    subsets: Sequence[schemas.WorstSubset],
    progress: Callable[[float], None],
) -> PopulationRisk:
    """Also fills in the population uniqueness of the `subsets`, of which the last has every key."""
    keys, ordered = data.key_codes, [key.ordered for key in data.keys]
    names, in_table = [key.name for key in data.keys], classes.of_row.size
    places = _classes_of(supplied, keys, classes)
    outside = places < 0
    places[outside] = in_table + np.arange(np.count_nonzero(outside))
    progress(0)
    model = PopulationModel(keys, ordered, classes, sizes, design, supplied[:, outside])
    modelled, copula = model.probabilities(), model.copula_probabilities()

    for done, subset in enumerate(subsets[:-1], start=1):
        progress(done / len(subsets))
        uniqueness, positions = model.uniqueness, [names.index(name) for name in subset.columns]
        if sizes is not classes.sizes or not set(model.kept) <= set(positions):
            chosen, order = [keys[at] for at in positions], [ordered[at] for at in positions]
            coarser = equivalence_classes(chosen, data.units)
            uniqueness = PopulationModel(chosen, order, coarser, coarser.sizes, design).uniqueness
        subset.population_uniqueness = _interval(uniqueness.at_most(subset.sample_uniqueness))
    subsets[-1].population_uniqueness = interval = _interval(model.uniqueness)

    summary = schemas.PopulationUniqueness(
        **dict(interval),
        population_size=design.population,
        correct_match=classes.worst_by_person(modelled.correct_match).mean(),
        likely_uniques=classes.people_in(modelled.unique[:in_table] > _LIKELY),
        models=schemas.ModelEstimates.model_validate(model.uniqueness, from_attributes=True),
        determined_columns=[
            schemas.DeterminedColumn(
                column=names[found.key], determined_by=[names[key] for key in found.determinants]
            )
            for found in model.determined
        ],
        keys_fix_cluster=model.keys_fix_cluster,
        records=[
            schemas.RecordChances(
                sample_matches=int(sizes[place]) if place < in_table else 0,
                p_unique=modelled.unique[place],
                p_correct_match=modelled.correct_match[place],
                copula_p_unique=copula.unique[place],
                copula_p_correct_match=copula.correct_match[place],
            )
            for place in places
        ],
    )
    return PopulationRisk(summary, modelled, copula)


def _interval(uniqueness: Uniqueness) -> schemas.Interval:
    return schemas.Interval(estimate=uniqueness.estimate, low=uniqueness.low, high=uniqueness.high)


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
