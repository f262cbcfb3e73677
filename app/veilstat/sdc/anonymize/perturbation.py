"""Applies the steps that change values, or give them to other rows."""

import hmac
import json
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats
from veilstat.core.coding import (
    code_column,
    code_columns,
    code_values,
    combine,
    is_ordered,
    sort_keys,
    sum_by,
)
from veilstat.core.equivalence import count_people, equivalence_classes
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.anonymize import cells, steps
from veilstat.sdc.anonymize.crowds import surplus_rows
from veilstat.sdc.anonymize.draft import Draft
from veilstat.sdc.anonymize.generalisation import require_people
from veilstat.sdc.anonymize.methods import (
    microaggregation,
    numeric,
    permutations,
    randomization,
    replacement,
)
from veilstat.sdc.anonymize.recipe import SHUFFLE_ID

TRANSITIONS_FILE = "private-transitions.csv"


def microaggregate(draft: Draft, step: steps.Microaggregate) -> None:
    values, units = cells.numbers(draft.table, step.columns), draft.units
    strata = cells.groups_of(draft.table, step.within)
    require_people(strata, units, step.k, "A group of `within`" if step.within else "The table")
    equals = combine([strata, *code_columns(draft.table, step.columns)])
    surplus = surplus_rows(equals, units, step.k, len(step.columns))
    order, ordered = sort_keys(strata.codes, strata.size)
    for stratum in np.split(order, cells.run_starts(ordered)[1:]):
        rows = stratum[~surplus[stratum]]
        values[rows] = microaggregation.microaggregate(
            values[rows],
            step.k,
            units and units.take(rows),
            effort=len(rows) / len(values),
            like=values[stratum],
        )
    draft.set(dict(zip(step.columns, map(cells.number_column, values.T), strict=True)))


def add_noise(draft: Draft, step: steps.AddNoise) -> None:
    values = cells.numbers(draft.table, step.columns)
    noisy = numeric.add_noise(values, step.level, draft.rng, correlated=step.correlated)
    for name, column in zip(step.columns, noisy.T, strict=True):
        whole = pa.types.is_integer(draft.table[name].type)
        draft.set({name: cells.number_column(column, whole=whole)})


def randomised(draft: Draft, step: steps.Pram | steps.RandomizedResponse, name: str) -> pa.Array:
    coded, values = code_values(draft.table[name])
    if coded.size > randomization.MAX_CATEGORIES:
        raise InvalidRequest(
            f"{name!r} has {coded.size:,} different values, and the limit is "
            f"{randomization.MAX_CATEGORIES:,}. Generalise it first, or use add_noise."
        )
    texts = cells.as_text(values)
    if isinstance(step, steps.RandomizedResponse):
        matrix = randomization.response_matrix(coded.size, step.epsilon)
    else:
        matrix = randomization.retention_matrix(coded.size, step.retention)
        if name in step.matrices:
            matrix = _given_matrix(name, texts.fill_null("").to_pylist(), step.matrices[name])
        if step.invariant:
            matrix = randomization.invariant(matrix, coded.counts())
    true, released = np.nonzero(matrix)
    chances = {
        "value": texts.take(true),
        "released": texts.take(released),
        "chance": matrix[true, released],
    }
    draft.attach(TRANSITIONS_FILE, pa.table({"column": pa.repeat(name, len(true)), **chances}))
    outcomes = randomization.transition(coded.codes, matrix, draft.rng)
    made, earlier = (
        randomization.Transitions(matrix, coded.codes, outcomes),
        draft.transitions.get(name),
    )
    draft.transitions[name] = earlier.then(made) if earlier else made
    return values.take(outcomes)


def _given_matrix(name: str, values: list[str], given: Mapping[str, Mapping[str, float]]) -> Floats:
    place = {value: position for position, value in enumerate(values)}
    matrix = np.zeros((len(values), len(values)))
    for value, row in zip(values, matrix, strict=True):
        chances = given.get(value, {} if value else {"": 1.0})  # Missing cells may be left out.
        if strays := [outcome for outcome in chances if outcome not in place]:
            raise InvalidRequest(
                f"The matrix for {name!r} leads to {strays[0]!r}, which is not in the column."
            )
        row[[place[outcome] for outcome in chances]] = list(chances.values())
        if abs(row.sum() - 1) > 1e-6:
            raise InvalidRequest(
                f"In the matrix for {name!r}, the chances for {value!r} add up to {row.sum():g}. "
                "They must add up to 1."
            )
    return matrix


def shuffle(draft: Draft, step: steps.Shuffle) -> None:
    groups = cells.groups_of(draft.table, step.within)
    if step.key is None:
        donors = permutations.shuffle(groups, draft.rng)
    else:
        if step.method == "shuffle" and SHUFFLE_ID not in draft.added:
            draft.add(SHUFFLE_ID, replacement.random_tokens(draft.table.num_rows))
        row_ids = cells.as_text(draft.table[SHUFFLE_ID]).fill_null("").to_pylist()
        # Columns shuffled in different steps must not travel together. No text has the first byte.
        purpose = b"\xff" + json.dumps(sorted(step.columns)).encode()
        key = hmac.digest(draft.source.keys[step.key], purpose, "sha256")
        donors = permutations.keyed_shuffle(groups, row_ids, key)
    if step.method == "unshuffle":
        donors = np.argsort(donors)
    elif alone := int(np.count_nonzero(groups.counts() == 1)):
        draft.notes.append(f"{count(alone, 'row')} had nobody in their group to shuffle with.")
    draft.set({name: draft.table[name].take(donors) for name in step.columns})


def rank_swapped(draft: Draft, step: steps.RankSwap, name: str) -> pa.ChunkedArray:
    column = draft.table[name]
    if not is_ordered(column):
        raise InvalidRequest(f"{name!r} holds neither numbers nor dates. Use shuffle or pram.")
    return column.take(permutations.rank_swap(code_column(column), step.window, draft.rng))


def swap_records(draft: Draft, step: steps.SwapRecords) -> None:
    households = cells.households_of(draft.table, step.household)
    places, heads = cells.groups_of(draft.table, step.columns), households.representatives()
    if count_people(households, places).max() > 1:
        raise InvalidRequest(
            f"Some households in {step.household!r} have rows in more than one place. "
            "Name a column that identifies households throughout the table."
        )
    keys = [places, *code_columns(draft.table, step.quasi_identifiers)]
    rare = equivalence_classes(keys, draft.units).fk < step.k
    at_risk = sum_by(households.codes, rare, households.size) > 0
    # Random numbers for the members' values add up to the same only for the same members.
    kinds, profiles = (
        cells.groups_of(draft.table, step.similar),
        np.zeros(households.size, np.int64),
    )
    np.add.at(profiles, households.codes, draft.rng.integers(2**63, size=kinds.size)[kinds.codes])
    donors = permutations.swap_places(
        places.take(heads), code_column(pa.array(profiles)), at_risk, step.rate, draft.rng
    )
    draft.set(
        {name: draft.table[name].take(heads[donors][households.codes]) for name in step.columns}
    )
    swapped = donors != np.arange(households.size)
    draft.notes.append(
        f"{swapped.sum():,} of {count(households.size, 'household')} changed places, among them "
        f"{(swapped & at_risk).sum():,} of the {at_risk.sum():,} at risk."
    )
    if stranded := int((at_risk & ~swapped).sum()):
        draft.warnings.append(
            f"{count(stranded, 'household')} at risk found no similar one elsewhere and stayed in "
            "place. Match on fewer columns, or suppress cells as well."
        )
