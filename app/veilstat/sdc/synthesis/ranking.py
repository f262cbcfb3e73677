"""Fits all three models to most of the households, and ranks them on the rest."""

from typing import get_args

import numpy as np

from veilstat.sdc.synthesis.chain import Progress
from veilstat.sdc.synthesis.disclosure import Audit
from veilstat.sdc.synthesis.draws import BATCH_ROWS
from veilstat.sdc.synthesis.population import Population
from veilstat.sdc.synthesis.results import ModelScore
from veilstat.sdc.synthesis.schemas import Model, ModelRequest
from veilstat.sdc.synthesis.survey import HouseholdSample, Survey, encode
from veilstat.sdc.utility.comparison import Original

_HELD_OUT = 0.3
_TOLERATED_COPIES = 0.01


def rank_models(
    survey: Survey, request: ModelRequest, rng: np.random.Generator, progress: Progress
) -> list[ModelScore]:
    """The best first. One that copies records comes last, however well it fits.

    Against its own training rows, the model that remembered most would win.
    """
    kept, held = survey.sample.split(_HELD_OUT, rng)
    training = encode(kept, survey.roles, request, rng)
    # Margins would pull every model away from the held-out rows alike.
    plain = request.model_copy(update={"margins": [], "rules": []})
    original = as_original(held, survey)
    methods, scores = get_args(Model), []
    for done, method in enumerate(methods):
        progress(done / len(methods))
        population = Population.fit(training, plain, method, rng)
        people = int(np.clip(2 * len(kept.weights), 2_000, BATCH_ROWS))
        synthetic = next(population.batches(people, rng)).sample
        utility = original.compare(synthetic.table.select(survey.roles.modelled)).utility
        tables = utility.three_way or utility.two_way or utility.one_way
        copies = Audit(training, synthetic, held, rng).copied_records()
        scores.append(
            ModelScore(method=method, distance=tables.total_variation, excess_copies=copies.excess)
        )
    return sorted(scores, key=lambda s: (s.excess_copies > _TOLERATED_COPIES, s.distance))


def as_original(sample: HouseholdSample, survey: Survey) -> Original:
    categorical = [name for name, variable in survey.variables.items() if not variable.ordered]
    return Original(
        sample.table, columns=survey.roles.modelled, categorical=categorical, weights=sample.weights
    )
