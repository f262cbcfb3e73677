"""An assessment as a `RiskResult`, and as tables to download, where `row` counts from 0."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import code_values, greatest_by, sort_keys
from veilstat.core.reports.formats import count
from veilstat.core.verdict import Counted
from veilstat.sdc.risk import schemas
from veilstat.sdc.risk.assessment import Assessment, AttributeDisclosure
from veilstat.sdc.risk.verdict import judged

_BAND_STARTS = (1, 2, 3, 4, 5, 10, 20, 50, 100)


def summarise(assessment: Assessment, notes: Sequence[str] = ()) -> schemas.RiskResult:
    classes, sizes, population = assessment.classes, assessment.sizes, assessment.population
    risk, uniques = classes.worst_by_person(assessment.risk), classes.people_in(sizes == 1)
    k, recursive_l = int(sizes.min()), assessment.request.recursive_l
    request = assessment.request
    found = schemas.RiskMeasures(
        quasi_identifiers=request.quasi_identifiers,
        weight=request.weight,
        counted=Counted.by(request.privacy_unit, request.household),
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
        tracks=assessment.tracks,
        direct_identifiers=assessment.data.identifiers,
        notes=[*notes, *caveats(assessment)],
    )
    return judged(found)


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
    request = assessment.request
    if (risk := assessment.household_risk) is None or request.household == request.privacy_unit:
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
    if assessment.tracks and (rows := assessment.tracks.rows_left_out):
        notes.append(f"The tracks leave out {count(rows, 'row')} with no position or no time.")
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


def record_scores(assessment: Assessment) -> pa.Table:
    """A line for each row, in the table's order."""
    suda, population = assessment.suda, assessment.population
    by_class: dict[str, Integers | Floats] = {
        "fk": assessment.sizes,
        "risk": assessment.risk,
        "suda": suda.suda,
        "dis_suda": suda.dis_suda,
        "mu_suda": suda.mu_suda,
        "msus": suda.msus,
        "smallest_msu": suda.smallest_msu,
    }
    if assessment.weighted_sizes is not None:
        by_class["weighted_fk"] = assessment.weighted_sizes
    if population is not None:
        models = {"": population.probabilities, "copula_": population.copula_probabilities}
        for prefix, probabilities in models.items():
            by_class[f"{prefix}p_unique"] = _significant(probabilities.unique)
            by_class[f"{prefix}p_correct_match"] = _significant(probabilities.correct_match)
    for name, disclosure in assessment.disclosures.items():
        by_class[f"distinct_l_{name}"] = disclosure.distinct_l
        by_class[f"entropy_l_{name}"] = disclosure.entropy_l
        by_class[f"t_{name}"] = disclosure.t

    classes = assessment.classes.of_row.codes
    columns: dict[str, pa.Array] = {"row": pa.array(np.arange(len(classes)))}
    columns |= {name: _by_row(values, classes) for name, values in by_class.items()}
    if assessment.household_risk is not None:
        columns["household_risk"] = assessment.household_risk
    return pa.table(columns)


def minimal_uniques(assessment: Assessment) -> pa.Table:
    """A line for each minimal sample unique of each row, a row's smallest first."""
    uniques, classes = assessment.uniques, assessment.classes.of_row
    subsets = uniques.msu_subsets[sort_keys(uniques.msu_classes, classes.size)[0]]
    counts = assessment.suda.msus
    rows = np.flatnonzero(counts.astype(np.bool_)[classes.codes])
    lengths, ends = counts[classes.codes[rows]], np.cumsum(counts)[classes.codes[rows]]
    listed = subsets[np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)]
    return pa.table(
        {
            "row": np.repeat(rows, lengths),
            "size": uniques.sizes.astype(np.int8)[listed],
            "subset": pa.DictionaryArray.from_arrays(listed, _subset_names(assessment)),
        }
    )


def subset_uniques(assessment: Assessment) -> pa.Table:
    uniques = assessment.uniques
    return pa.table(
        {
            "subset": _subset_names(assessment),
            "size": uniques.sizes,
            "sample_uniques": uniques.people,
            "sample_uniqueness": uniques.people / assessment.classes.people,
        }
    )


def _subset_names(assessment: Assessment) -> pa.Array:
    keys, names = assessment.request.quasi_identifiers, {0: ""}
    for mask in assessment.uniques.subsets.tolist():  # each follows the set less its last key
        last = mask.bit_length() - 1
        rest = mask ^ 1 << last
        names[mask] = f"{names[rest]}+{keys[last]}" if rest else keys[last]
    return pa.array(list(names.values())[1:])


def _by_row(by_class: Integers | Floats, classes: Integers) -> pa.DictionaryArray:
    """Few numbers recur in millions of rows, so each is held, and written as text, once."""
    coded, values = code_values(pa.array(by_class))
    codes = coded.codes.astype(np.min_scalar_type(-coded.size))
    return pa.DictionaryArray.from_arrays(codes.take(classes), values)


def _significant(probabilities: Floats) -> Floats:
    """Four digits, which is more than a model can vouch for."""
    return np.char.mod("%.4g", probabilities).astype(np.float64)
