"""A search tries its recipes on a sample of a large table, to choose those worth applying."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from veilstat.core.equivalence import households_of
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import Trial
from veilstat.sdc.anonymize.scoring import ScoredTrial

MOST_UNSCREENED_ROWS, SAMPLE_ROWS = 1_000_000, 100_000

_FEWEST_CLASSES = 100
_METHODS_COMPARED = 2


def screening_sample(source: SourceTable, trials: Sequence[Trial]) -> SourceTable | None:
    """Whole households or people, the same each time. None if a sample would not serve."""
    if source.table.num_rows <= MOST_UNSCREENED_ROWS:
        return None
    groups = households_of(source.table, source.description.household or source.privacy_unit)
    order = np.random.default_rng(0).permutation(groups.size)
    drawn = order[: np.cumsum(groups.counts()[order]).searchsorted(SAMPLE_ROWS) + 1]
    if len(drawn) < _FEWEST_CLASSES * max(_stated_k(trial) or 1 for trial in trials):
        return None
    return replace(source, table=source.table.filter(np.isin(groups.codes, drawn)))


def shortlist(screened: Sequence[ScoredTrial]) -> list[Trial]:
    """The trials that may be best on the whole table, given their ranking on the sample.

    People are rarer in a sample, so both risk and loss are overstated, and by more for some methods
    than for others. Hence it has more than one method's best, and all that lose less than those.
    """
    cheaper = takewhile(lambda one: not one.is_safe, screened)
    best: dict[str, Trial] = {}
    for one in screened:
        if one.is_safe:
            best.setdefault(one.trial.recipe.steps[-1].method, one.trial)
    hopeful = [one.trial for one in cheaper if not _aims_too_low(one.trial)]
    return [*islice(best.values(), _METHODS_COMPARED), *hopeful]


def _stated_k(trial: Trial) -> int | None:
    return getattr(trial.recipe.steps[-1], "k", None)


def _aims_too_low(trial: Trial) -> bool:
    stated, target = _stated_k(trial), trial.recipe.target
    return bool(stated and target and target.k and stated < target.k)
