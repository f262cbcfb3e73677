"""An assessment as tables to download. `row` counts the table's rows from 0."""

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import code_values, sort_keys
from veilstat.sdc.risk.assessment import Assessment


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
