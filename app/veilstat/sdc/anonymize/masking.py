"""Running a recipe: each step's method, applied to the draft."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import assert_never

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Floats
from veilstat.core.coding import code_column, sum_by
from veilstat.core.equivalence import count_people
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize import cells, perturbation, steps
from veilstat.sdc.anonymize.draft import Draft, SourceTable
from veilstat.sdc.anonymize.generalisation import generalize, reach_k
from veilstat.sdc.anonymize.methods import numeric, replacement
from veilstat.sdc.anonymize.methods.sampling import sample
from veilstat.sdc.anonymize.recipe import NEW_WEIGHT, TOKENS_FILE, Recipe


def mask(
    source: SourceTable, recipe: Recipe, on_step: Callable[[int], None] = lambda _: None
) -> Draft:
    """The rows after every step, in random order."""
    if source.table.num_rows == 0:
        raise InvalidRequest("The dataset has no rows, so there is nothing to anonymise.")
    draft = Draft(source)
    for position, step in enumerate(recipe.steps):
        on_step(position)
        try:
            _apply(draft, step, recipe)
        except InvalidRequest as error:
            detail = f"Step {position + 1} ({step.method}): {error.detail}"
            raise InvalidRequest(detail, field=f"steps.{position}") from None
    if recipe.promises_k() or (recipe.target and recipe.target.k):
        _level_weights(draft, recipe)
    for name in recipe.households():
        if name not in (*recipe.keep, *recipe.changed(*steps.Effect)):
            households = code_column(draft.table[name])
            numbers = draft.rng.permutation(households.size)[households.codes] + 1
            draft.set({name: pa.array(numbers, mask=households.is_missing())})
            draft.notes.append(f"The households in {name!r} were numbered afresh, at random.")
    draft.take(draft.rng.permutation(draft.table.num_rows))
    return draft


def _apply(draft: Draft, step: steps.Step, recipe: Recipe) -> None:  # noqa: C901
    match step:
        case steps.Remove() | steps.Decompose():
            pass  # They decide what is written.
        case steps.Pseudonymize() | steps.Tokenize() | steps.Encrypt():
            draft.set({name: _stand_in(draft, step, name) for name in step.columns})
        case steps.Round() | steps.TopBottomCode():
            draft.set({name: _coarsened(draft, step, name) for name in step.columns})
        case steps.Generalize():
            generalize(draft, step)
        case steps.Suppress() | steps.KAnonymize():
            reach_k(draft, step)
        case steps.Microaggregate():
            perturbation.microaggregate(draft, step)
        case steps.AddNoise():
            perturbation.add_noise(draft, step)
        case steps.Pram() | steps.RandomizedResponse():
            draft.set({name: perturbation.randomised(draft, step, name) for name in step.columns})
        case steps.Sample():
            _sample(draft, step, step.weight or recipe.released_weight() or NEW_WEIGHT)
        case steps.Shuffle():
            perturbation.shuffle(draft, step)
        case steps.RankSwap():
            draft.set({name: perturbation.rank_swapped(draft, step, name) for name in step.columns})
        case steps.SwapRecords():
            perturbation.swap_records(draft, step)
        case _:
            assert_never(step)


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
    values = cells.numbers(draft.table, [name], finite=isinstance(step, steps.Round))[:, 0]
    if isinstance(step, steps.Round):
        coarse = numeric.round_to(values, step.base)
    else:
        with _naming(name):
            coarse = _tails_coded(draft, step, name, values)
    return cells.number_column(coarse, whole=bool((np.nan_to_num(coarse) % 1 == 0).all()))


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


def _sample(draft: Draft, step: steps.Sample, weight: str) -> None:
    if weight in draft.table.column_names:
        draft.set({weight: pa.array(cells.weights(draft.table, weight) / step.fraction)})
    else:
        draft.add(weight, pa.array(np.full(draft.table.num_rows, 1 / step.fraction)))
    households = cells.households_of(draft.table, step.household)
    strata = cells.groups_of(draft.table, step.within).take(households.representatives())
    drawn = sample(strata, step.fraction, draft.rng)
    if not drawn.any():
        raise InvalidRequest("The sample is empty. Choose a larger fraction.")
    draft.take(drawn[households.codes])


def _level_weights(draft: Draft, recipe: Recipe) -> None:
    """Design weights differ by stratum, and would split the classes that k was promised for."""
    weight, keys = recipe.released_weight(), recipe.key_columns()
    if weight is None or weight not in recipe.released() or weight in (*recipe.keep, *keys):
        return
    classes = cells.groups_of(draft.table, [name for name in keys if name in recipe.released()])
    weights = cells.weights(draft.table, weight)
    if count_people(classes, code_column(draft.table[weight])).max() > 1:
        means = sum_by(classes.codes, weights, classes.size) / classes.counts()
        draft.set({weight: pa.array(means[classes.codes])})
        draft.notes.append(
            f"Each weight in {weight!r} is the mean of its class, so that it singles nobody out."
        )
