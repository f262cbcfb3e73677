"""Running a recipe: each step's method, applied to the draft."""

import hmac
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress
from typing import assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats
from veilstat.core.coding import (
    Coded,
    code_column,
    code_columns,
    code_values,
    combine,
    cross_tabulate,
    sum_by,
)
from veilstat.core.conversion import (
    is_number,
    is_ordered,
    to_numbers,
    to_text,
    to_weights,
    value_type,
)
from veilstat.core.equivalence import count_people, equivalence_classes, groups_of, households_of
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, SourceTable
from veilstat.sdc.anonymize.generalisation import (
    generalize,
    merge_categories,
    reach_k,
    recode,
    require_people,
)
from veilstat.sdc.anonymize.households import apply_alike, groupings_of
from veilstat.sdc.anonymize.methods import (
    microaggregation,
    noise,
    numeric,
    permutations,
    randomization,
    replacement,
)
from veilstat.sdc.anonymize.methods.sampling import sample, surplus_rows
from veilstat.sdc.anonymize.recipe import NEW_WEIGHT, SHUFFLE_ID, TOKENS_FILE, Recipe
from veilstat.sdc.anonymize.track_steps import changing_pseudonyms, trim_trips
from veilstat.sdc.written_values import locate

TRANSITIONS_FILE = "private-transitions.csv"

# After these, a number that equals a code is not that code.
_COMPUTING = (steps.Round, steps.Microaggregate, steps.AddNoise)


def mask(
    source: SourceTable,
    recipe: Recipe,
    on_step: Callable[[int], None] = lambda _: None,
    seed: int | None = None,
) -> Draft:
    """The rows after every step, still in the source's order. A `seed` is for scoring alone."""
    if source.table.num_rows == 0:
        raise InvalidRequest("The dataset has no rows, so there is nothing to anonymise.")
    draft, groupings = Draft(source, seed), groupings_of(source, recipe)
    for position, step in enumerate(recipe.steps):
        on_step(position)
        try:
            apply_alike(draft, step, groupings, partial(_apply, recipe=recipe))
        except InvalidRequest as error:
            detail = f"Step {position + 1} ({step.method}): {error.detail}"
            raise InvalidRequest(detail, field=f"steps.{position}") from None
    if recipe.levels_weights():
        _level_weights(draft, recipe)
    for name in recipe.households():
        if name not in (*recipe.keep, *recipe.changed(*steps.Effect)):
            households = code_column(draft.table[name])
            numbers = draft.rng.permutation(households.size)[households.codes] + 1
            draft.set({name: pa.array(numbers, mask=households.is_missing())})
            draft.value_labels[name] = {}
            draft.notes.append(f"The households in {name!r} were numbered afresh, at random.")
    return draft


def _apply(draft: Draft, step: steps.Step, strata: Coded | None, recipe: Recipe) -> None:  # noqa: C901
    match step:
        case steps.Remove() | steps.Decompose():
            pass  # They decide what is written.
        case steps.Pseudonymize() | steps.Tokenize() | steps.Encrypt():
            draft.set({name: _stand_in(draft, step, name) for name in step.columns})
        case steps.Round() | steps.TopBottomCode():
            draft.set({name: _coarsened(draft, step, name) for name in step.columns})
        case steps.Generalize():
            generalize(draft, step)
        case steps.Recode():
            recode(draft, step)
        case steps.MergeCategories():
            merge_categories(draft, step)
        case steps.Suppress() | steps.KAnonymize() | steps.SuppressToRisk():
            reach_k(draft, step, recipe.released_weight(), strata=strata)
        case steps.Microaggregate():
            _microaggregate(draft, step)
        case steps.AddNoise():
            _add_noise(draft, step, recipe)
        case steps.Pram() | steps.RandomizedResponse():
            draft.set({name: _randomised(draft, step, name) for name in step.columns})
        case steps.Sample():
            _sample(draft, step, step.weight or recipe.released_weight() or NEW_WEIGHT)
        case steps.TrimTrips():
            trim_trips(draft, step)
        case steps.Shuffle():
            _shuffle(draft, step)
        case steps.RankSwap():
            draft.set({name: _rank_swapped(draft, step, name) for name in step.columns})
        case steps.SwapRecords():
            _swap_records(draft, step)
        case _:
            assert_never(step)
    if step.effect is steps.Effect.REPLACES or isinstance(step, _COMPUTING):
        draft.value_labels |= {name: {} for name in step.changed()}


def _stand_in(
    draft: Draft, step: steps.Pseudonymize | steps.Tokenize | steps.Encrypt, name: str
) -> pa.Array:
    column = draft.table[name]
    if isinstance(step, steps.Tokenize):
        tokens, lookup = replacement.tokenize(column)
        draft.attach(TOKENS_FILE, lookup.add_column(0, "column", pa.repeat(name, len(lookup))))
        return tokens
    key = draft.source.keys[step.key]
    if isinstance(step, steps.Pseudonymize):
        if step.per:
            return changing_pseudonyms(draft, step, name)
        return replacement.pseudonyms(column, key)
    cipher = replacement.FormatCipher(key, step.alphabet, step.tweak)
    with _naming(name):
        return replacement.map_values(
            column, cipher.encrypt if step.method == "encrypt" else cipher.decrypt
        )


@contextmanager
def _naming(column: str) -> Iterator[None]:
    """These errors are about identifiers, so they name the column and never the cell."""
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"Column {column!r}: {error.detail}") from None


def _coarsened(draft: Draft, step: steps.Round | steps.TopBottomCode, name: str) -> pa.Array:
    values = _numbers(draft.table, [name], finite=isinstance(step, steps.Round))[:, 0]
    if isinstance(step, steps.Round):
        coarse = numeric.round_to(values, step.base)
        if tails := draft.tails.get(name):
            bottom, top = numeric.round_to(np.array(tails), step.base)
            draft.tails[name] = max(bottom, tails[0]), min(top, tails[1])
    else:
        with _naming(name):
            coarse = _tails_coded(draft, step, name, values)
    return _number_column(coarse, whole=bool((np.nan_to_num(coarse) % 1 == 0).all()))


def _tails_coded(draft: Draft, step: steps.TopBottomCode, name: str, values: Floats) -> Floats:
    units = draft.units
    people = units.codes if units else np.arange(len(values))
    bottom = -np.inf if step.bottom is None else step.bottom
    top = np.inf if step.top is None else step.top
    if step.bottom_share:
        bottom = min(top, -numeric.top_threshold(-values, people, step.bottom_share))
    if step.top_share:
        top = max(bottom, numeric.top_threshold(values, people, step.top_share))
    coded = values.clip(bottom, top)
    _note_tails(
        draft,
        name,
        bottom if (values < bottom).any() else -np.inf,
        top if (values > top).any() else np.inf,
    )
    tails = {"bottom": values < bottom, "top": values > top} if step.replacement == "mean" else {}
    for side, tail in tails.items():
        if numeric.can_average(values, people, tail):
            coded[tail] = values[tail].mean()
        elif tail.any():
            draft.notes.append(
                f"The {side} of {name!r} became the threshold, which changes the total: a mean "
                f"needs finite values of at least {numeric.FEWEST_IN_MEAN} people."
            )
    return coded


def _note_tails(draft: Draft, name: str, bottom: float, top: float) -> None:
    earlier = draft.tails.get(name, (bottom, top))
    draft.tails[name] = max(bottom, earlier[0]), min(top, earlier[1])
    labels = draft.value_labels.get(name, {})
    codes = to_numbers(pa.array([*labels], pa.string()))
    untouched = (codes > bottom) & (codes < top)
    draft.value_labels[name] = dict(compress(labels.items(), untouched))


def _sample(draft: Draft, step: steps.Sample, weight: str) -> None:
    if weight in draft.table.column_names:
        draft.set({weight: pa.array(to_weights(draft.table, weight) / step.fraction)})
    else:
        draft.add(weight, pa.array(np.full(draft.table.num_rows, 1 / step.fraction)))
    households = households_of(draft.table, step.household)
    strata = groups_of(draft.table, step.within).take(households.representatives())
    drawn = sample(strata, step.fraction, draft.rng)
    if not drawn.any():
        raise InvalidRequest("The sample is empty. Choose a larger fraction.")
    draft.take(drawn[households.codes])


def _level_weights(draft: Draft, recipe: Recipe) -> None:
    """Design weights differ by stratum, and would split the classes that k was promised for."""
    weight, keys = str(recipe.released_weight()), recipe.key_columns()
    classes = groups_of(draft.table, [name for name in keys if name in recipe.released()])
    weights = to_weights(draft.table, weight)
    if count_people(classes, code_column(draft.table[weight])).max() > 1:
        means = sum_by(classes.codes, weights, classes.size) / classes.counts()
        draft.set({weight: pa.array(means[classes.codes])})
        draft.notes.append(
            f"Each weight in {weight!r} is the mean of its class, so that it singles nobody out."
        )


def _microaggregate(draft: Draft, step: steps.Microaggregate) -> None:
    values, units = _numbers(draft.table, step.columns), draft.units
    strata = groups_of(draft.table, step.within)
    require_people(strata, units, step.k, "A group of `within`" if step.within else "The table")
    equals = combine([strata, *code_columns(draft.table, step.columns)])
    surplus = surplus_rows(equals, units, step.k, len(step.columns), draft.rng)
    for stratum in strata.members():
        rows = stratum[~surplus[stratum]]
        values[rows] = microaggregation.microaggregate(
            values[rows],
            step.k,
            units and units.take(rows),
            effort=len(rows) / len(values),
            like=values[stratum],
            statistic=step.statistic,
        )
    draft.set(dict(zip(step.columns, map(_number_column, values.T), strict=True)))


def _add_noise(draft: Draft, step: steps.AddNoise, recipe: Recipe) -> None:
    values = _numbers(draft.table, step.columns)
    whole = [name for name in step.columns if pa.types.is_integer(value_type(draft.table[name]))]
    totals = _totals(draft, step, recipe, values)
    others = sorted({*totals, *chain(*totals.values())} - {*step.columns})
    noisy = {name: _numbers(draft.table, [name])[:, 0].copy() for name in others}
    true = {name: to_numbers(draft.truth[name]) for name in (*step.columns, *others)}
    draws = noise.draw_noise(values, draft.rng, correlated=step.correlated)
    for name, column, drawn in zip(step.columns, values.T, draws.T, strict=True):
        if step.keep_signs:
            noisy[name] = noise.add_noise_within_sign(
                column, drawn, step.level, whole=name in whole
            )
        else:
            noisy[name] = noise.add_noise(column, drawn, step.level)
            noisy[name] = np.rint(noisy[name]) if name in whole else noisy[name]
    noise.restore_totals(noisy, true, totals, step.columns, whole)
    for total, parts in totals.items():
        draft.notes.append(f"{total!r} is still the sum of {', '.join(map(repr, parts))}.")
        if total not in step.columns and total not in draft.written:
            draft.warnings.append(
                f"{total!r} is released unchanged, so it gives away a part that is the only one "
                "in its row. Add it to the columns of add_noise."
            )
    for name in step.columns:
        is_whole = name in whole and not (np.nan_to_num(noisy[name]) % 1).any()
        draft.set({name: _number_column(noisy[name], whole=is_whole)})


def _totals(draft: Draft, step: steps.AddNoise, recipe: Recipe, values: Floats) -> noise.Totals:
    if step.totals is not None:
        if noise.is_circular(step.totals):
            raise InvalidRequest("A total cannot be one of its own parts.")
        # A sum must not pass on the true value of a column that has yet to be masked.
        pending = {*recipe.changed(*steps.Effect)} - {*draft.written, *step.columns}
        return {t: parts for t, parts in step.totals.items() if pending.isdisjoint((t, *parts))}
    # Parts that added up to a total which another step masks would undo that step.
    unchanged = recipe.released() - {*recipe.changed(*steps.Effect)}
    amounts = dict(zip(step.columns, values.T, strict=True))
    for name in draft.table.column_names:
        if name in unchanged and is_number(draft.table[name]):
            amounts[name] = to_numbers(draft.table[name]).clip(-1e100, 1e100)
    return noise.find_totals(amounts, step.columns)


def _randomised(draft: Draft, step: steps.Pram | steps.RandomizedResponse, name: str) -> pa.Array:
    coded, values = code_values(draft.table[name])
    if coded.size > randomization.MAX_CATEGORIES:
        raise InvalidRequest(
            f"{name!r} has {coded.size:,} different values, and the limit is "
            f"{randomization.MAX_CATEGORIES:,}. Generalise it first, or use add_noise."
        )
    within = step.consulted()
    strata = groups_of(draft.table, within)
    before = combine([strata, coded])
    if before.size * coded.size > randomization.MAX_PROBABILITIES:
        raise InvalidRequest(f"{name!r} has too many values for so many strata. Merge some first.")
    first = before.representatives()
    if isinstance(step, steps.RandomizedResponse):
        matrix = randomization.response_matrix(coded.size, step.epsilon)
    else:
        matrix = _pram_matrix(step, name, values, cross_tabulate([strata, coded]))
    true, released = np.nonzero(matrix)
    listed = {"column": pa.repeat(name, len(true))}
    if within:
        labels = [to_text(draft.table[one].take(first[true])).fill_null("") for one in within]
        listed["stratum"] = pc.binary_join_element_wise(*labels, ", ")
        if alone := int((count_people(strata, coded) == 1)[strata.codes].sum()):
            draft.notes.append(f"For {count(alone, 'row')}, all in the stratum have one {name!r}.")
    listed["value"] = to_text(values).take(coded.codes[first[true]])
    listed |= {"released": to_text(values).take(released), "chance": matrix[true, released]}
    draft.attach(TRANSITIONS_FILE, pa.table(listed))
    outcomes = randomization.transition(before.codes, matrix, draft.rng)
    made = randomization.Transitions(matrix, before.codes, outcomes)
    earlier = draft.transitions.get(name)
    draft.transitions[name] = earlier.then(made) if earlier else made
    return values.take(outcomes)


def _pram_matrix(step: steps.Pram, name: str, values: pa.Array, strata: Floats) -> Floats:
    """A row for each category that occurs in each stratum. `strata` has their counts."""
    given = _given_matrix(name, values, step.matrices[name]) if name in step.matrices else None
    rows = []
    for counts in strata.astype(np.int64):
        matrix = randomization.stratum_matrix(counts, step.retention) if given is None else given
        if step.invariant:
            matrix = randomization.invariant(matrix, counts)
        rows.append(matrix[counts > 0])
    return np.concatenate(rows)


def _given_matrix(name: str, values: pa.Array, given: Mapping[str, Mapping[str, float]]) -> Floats:
    written = [*dict.fromkeys(chain(given, *given.values()))]
    place = dict(zip(written, locate(name, values, written), strict=True))
    matrix = np.zeros((len(values), len(values)))
    if values.null_count and len(values) - 1 not in map(place.get, given):
        matrix[-1, -1] = 1  # Missing cells may be left out.
    for value, probabilities in given.items():
        for outcome, probability in probabilities.items() if place[value] is not None else ():
            if place[outcome] is None:
                raise InvalidRequest(
                    f"The matrix for {name!r} leads to {outcome!r}, which is not in the column."
                )
            matrix[place[value], place[outcome]] += probability
    for value, total in zip(
        to_text(values).fill_null("").to_pylist(), matrix.sum(axis=1), strict=True
    ):
        if abs(total - 1) > 1e-6:
            raise InvalidRequest(
                f"In the matrix for {name!r}, the probabilities for {value!r} add up to "
                f"{total:g}. They must add up to 1."
            )
    return matrix


def _shuffle(draft: Draft, step: steps.Shuffle) -> None:
    groups = groups_of(draft.table, step.within)
    if step.key is None:
        donors = permutations.shuffle(groups, draft.rng)
    else:
        if step.method == "shuffle" and SHUFFLE_ID not in draft.added:
            draft.add(SHUFFLE_ID, replacement.random_tokens(draft.table.num_rows))
        row_ids = to_text(draft.table[SHUFFLE_ID]).fill_null("").to_pylist()
        # Columns shuffled in different steps must not travel together. No text has the first byte.
        purpose = b"\xff" + json.dumps(sorted(step.columns)).encode()
        key = hmac.digest(draft.source.keys[step.key], purpose, "sha256")
        donors = permutations.keyed_shuffle(groups, row_ids, key)
    if step.method == "unshuffle":
        donors = np.argsort(donors)
    elif alone := int(np.count_nonzero(groups.counts() == 1)):
        draft.notes.append(f"{count(alone, 'row')} had nobody in their group to shuffle with.")
    draft.set({name: draft.table[name].take(donors) for name in step.columns})


def _rank_swapped(draft: Draft, step: steps.RankSwap, name: str) -> pa.ChunkedArray:
    column = draft.table[name]
    if not is_ordered(column):
        raise InvalidRequest(f"{name!r} holds neither numbers nor dates. Use shuffle or pram.")
    return column.take(permutations.rank_swap(code_column(column), step.window, draft.rng))


def _swap_records(draft: Draft, step: steps.SwapRecords) -> None:
    households = households_of(draft.table, step.household)
    places, heads = groups_of(draft.table, step.columns), households.representatives()
    if count_people(households, places).max() > 1:
        raise InvalidRequest(
            f"Some households in {step.household!r} have rows in more than one place. "
            "Name a column that identifies households throughout the table."
        )
    keys = [places, *code_columns(draft.table, step.quasi_identifiers)]
    rare = equivalence_classes(keys, draft.units).fk < step.k
    at_risk = sum_by(households.codes, rare, households.size) > 0
    # Random numbers for the members' values add up to the same only for the same members.
    kinds = groups_of(draft.table, step.similar)
    profiles = np.zeros(households.size, np.int64)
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


def _numbers(table: pa.Table, names: list[str], *, finite: bool = True) -> Floats:
    """A row of numbers for each record, with NaN for a missing cell."""
    for name in names:
        if not is_number(table[name]):
            raise InvalidRequest(
                f"The column {name!r} does not hold numbers at this point of the recipe. "
                "Use a method for categories, or put this step before the one that recodes it."
            )
    values = np.array([to_numbers(table[name]) for name in names]).T
    for name, column in zip(names, values.T, strict=True):
        if pa.types.is_integer(value_type(table[name])) and (np.abs(column) > 2**53).any():
            raise InvalidRequest(
                f"The whole numbers in {name!r} are too long to compute with exactly. "
                "If they are identifiers, use pseudonymize, tokenize or encrypt."
            )
        if finite and (np.abs(column) > 1e100).any():
            raise InvalidRequest(
                f"The column {name!r} holds an infinite or enormous number. "
                "Cap it with a top_bottom_code step first."
            )
    return values


def _number_column(values: Floats, *, whole: bool = False) -> pa.Array:
    """NaN becomes a missing cell."""
    column = pa.array((np.rint(values) if whole else values) + 0.0, from_pandas=True)
    fits = whole and not (np.abs(values) >= 2**63).any()
    return column.cast(pa.int64(), safe=False) if fits else column
