"""An assessment summarised as a `RiskResult`."""

from collections.abc import Callable, Sequence

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.core.coding import greatest_by
from veilstat.core.reports.formats import count, percent
from veilstat.sdc.risk import schemas
from veilstat.sdc.risk.assessment import Assessment, AttributeDisclosure

_BAND_STARTS = (1, 2, 3, 4, 5, 10, 20, 50, 100)


def summarise(assessment: Assessment, notes: Sequence[str] = ()) -> schemas.RiskResult:
    classes, sizes, population = assessment.classes, assessment.sizes, assessment.population
    risk, uniques = classes.worst_by_person(assessment.risk), classes.people_in(sizes == 1)
    k, recursive_l = int(sizes.min()), assessment.request.recursive_l
    return schemas.RiskResult(
        verdict=verdict(k, uniques, classes.people),
        rows=len(classes.of_row.codes),
        people=classes.people,
        privacy_unit=assessment.request.privacy_unit,
        k=k,
        classes=len(sizes),
        class_sizes=class_sizes(sizes, np.ones_like(sizes), classes.people_in),
        sample_uniques=uniques,
        sample_uniqueness=uniques / classes.people,
        expected_reidentifications=risk.sum(),
        global_risk=risk.mean(),
        max_risk=risk.max(),
        household=_household(assessment),
        sensitive={
            name: diversity(disclosure, recursive_l, classes.people_in(disclosure.distinct_l == 1))
            for name, disclosure in assessment.disclosures.items()
        },
        suda=_suda(assessment),
        worst_subsets=assessment.worst_subsets,
        population_uniqueness=population.summary if population else None,
        direct_identifiers=assessment.data.identifiers,
        notes=[*notes, *caveats(assessment)],
    )


def verdict(k: int, uniques: int, people: int) -> str:
    if uniques == 0:
        others = count(k - 1, "other")
        return f"Everybody shares their quasi-identifiers with at least {others} in this table."
    among = f"{uniques:,} of {count(people, 'person', 'people')} ({percent(uniques / people)})"
    return f"{among} can be singled out in this table by their quasi-identifiers."


def class_sizes(
    sizes: Integers, classes: Integers, people_in: Callable[[Flags], int]
) -> list[schemas.ClassSizes]:
    """`classes[i]` classes have `sizes[i]` people each."""
    bands: list[schemas.ClassSizes] = []
    for start, end in zip(_BAND_STARTS, [*_BAND_STARTS[1:], None], strict=True):
        below, upto = sizes < start, sizes < (end or np.inf)
        bands.append(
            schemas.ClassSizes(
                smallest=start,
                largest=end and end - 1,
                classes=int(classes[upto & ~below].sum()),
                people=people_in(upto) - sum(band.people for band in bands),
            )
        )
    return bands


def _household(assessment: Assessment) -> schemas.HouseholdRisk | None:
    if (risk := assessment.household_risk) is None:
        return None
    if assessment.data.units is not None:
        risk = greatest_by(assessment.data.units, risk)
    return schemas.HouseholdRisk(
        expected_reidentifications=risk.sum(), global_risk=risk.mean(), max_risk=risk.max()
    )


def diversity(
    disclosure: AttributeDisclosure, recursive_l: int, disclosed: int
) -> schemas.Diversity:
    c = disclosure.recursive_c.max()
    return schemas.Diversity(
        distinct_l=int(disclosure.distinct_l.min()),
        entropy_l=disclosure.entropy_l.min(),
        recursive_l=recursive_l,
        recursive_c=c if np.isfinite(c) else None,
        t=disclosure.t.max(),
        distance="ordered" if disclosure.ordered else "equal",
        people_disclosed=disclosed,
    )


def _suda(assessment: Assessment) -> schemas.Suda:
    names, scores = assessment.request.quasi_identifiers, assessment.suda
    return schemas.Suda(
        max_msu_size=assessment.uniques.max_size,
        complete=assessment.uniques.max_size == len(names),
        sampling_fraction=assessment.sampling_fraction,
        msus_by_size=scores.msus_by_size.tolist(),
        contributions=dict(zip(names, scores.contributions.tolist(), strict=True)),
    )


def unowned_rows(rows: int) -> list[str]:
    note = f"The privacy unit is empty in {count(rows, 'row')}. They count together as one person."
    return [note] if rows else []


def caveats(assessment: Assessment) -> list[str]:
    data, size = assessment.data, assessment.uniques.max_size
    notes = unowned_rows(int(np.count_nonzero(data.units.is_missing())) if data.units else 0)
    if size < len(data.keys):
        notes.append(
            f"Sets of more than {count(size, 'column')} were not searched, so SUDA scores are "
            "lower bounds."
        )
    if assessment.request.missing == "wildcard" and any(
        key.coded.missing is not None for key in data.keys
    ):
        notes.append(
            "An empty cell matches anything in class sizes and risk, which assumes that an "
            "intruder cannot tell that it is empty. In SUDA and the subsets it matches nothing, so "
            "they can show more uniques."
        )
    return notes
