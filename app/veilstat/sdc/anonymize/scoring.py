"""Applies a search's trials to a table, and ranks them by their loss."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, takewhile

from veilstat.core.errors import InvalidRequest
from veilstat.sdc.anonymize.assessment import assess, compare, prepare_original
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import Trial, with_diversity
from veilstat.sdc.anonymize.masking import mask
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.roles import completed
from veilstat.sdc.anonymize.schemas import RecipeAssessment
from veilstat.sdc.anonymize.search_schemas import FailedCandidate, LossMeasure

RETRIES = 3

_TRIALS_AT_ONCE = 2  # Each holds a copy of the table.
_DIGITS = 9  # Sums in another order must not break a tie.


@dataclass(frozen=True)
class ScoredTrial:
    trial: Trial
    assessment: RecipeAssessment
    loss: float

    @property
    def risk(self) -> float:
        return self.assessment.risk or 0.0

    @property
    def is_safe(self) -> bool:
        return self.assessment.tone == "good"

    @property
    def shortfall(self) -> float:
        """The greatest relative miss of any part of the target; 0 if all are met."""
        missed = [one for one in self.assessment.guarantees if not one.met]
        gaps = [abs(one.reached - one.stated) / max(one.reached, one.stated) for one in missed]
        return max(gaps, default=0.0)

    @property
    def disclosed(self) -> list[str]:
        return [name for name, people in self.assessment.people_disclosed.items() if people]

    def beats(self, other: "ScoredTrial") -> bool:
        """One that is not safe never pushes one that is off the front."""
        mine, theirs = (
            (one.risk, one.loss, one.shortfall > 0, not one.is_safe) for one in (self, other)
        )
        return mine != theirs and all(a <= b for a, b in zip(mine, theirs, strict=True))


class Scorer:
    """Scores each trial once. `recipe` is any of them, since all release the same columns."""

    def __init__(
        self,
        source: SourceTable,
        recipe: Recipe,
        measure: LossMeasure,
        on_trial: Callable[[int, Trial], None],
    ) -> None:
        self._source, self._measure, self._on_trial = source, measure, on_trial
        self._original = prepare_original(source, recipe)
        self._outcomes: dict[str, ScoredTrial | FailedCandidate] = {}

    @property
    def ranking(self) -> list[ScoredTrial]:
        scored = (one for one in self._outcomes.values() if isinstance(one, ScoredTrial))
        return sorted(scored, key=lambda one: (round(one.loss, _DIGITS), round(one.risk, _DIGITS)))

    @property
    def failed(self) -> list[FailedCandidate]:
        return [one for one in self._outcomes.values() if isinstance(one, FailedCandidate)]

    def has_tried(self, trial: Trial) -> bool:
        return trial.description in self._outcomes

    def score(self, trials: Sequence[Trial]) -> None:
        self._run(trials)
        self._run(self._retries())

    def _run(self, trials: Sequence[Trial]) -> None:
        new = [trial for trial in trials if not self.has_tried(trial)]
        with ThreadPoolExecutor(_TRIALS_AT_ONCE) as pool:
            attempts = pool.map(self._attempt, new)
            for trial in new:
                self._on_trial(len(self._outcomes), trial)
                self._outcomes[trial.description] = next(attempts)

    def _attempt(self, trial: Trial) -> ScoredTrial | FailedCandidate:
        try:
            recipe = completed(trial.recipe, self._source.description)
            draft = mask(self._source, recipe, seed=0)
            found = assess(recipe, draft, draft.table, compare(self._original, recipe, draft))
        except InvalidRequest as error:
            return FailedCandidate(description=trial.description, reason=error.detail)
        return ScoredTrial(trial, found, _loss(found, self._measure))

    def _retries(self) -> list[Trial]:
        """Those that would beat the best but for the sensitive values that they give away."""
        better = takewhile(lambda one: not one.is_safe, self.ranking)
        leaky = (one for one in better if one.disclosed and not one.shortfall)
        retries = (with_diversity(one.trial, [*one.assessment.people_disclosed]) for one in leaky)
        return [*islice(filter(None, retries), RETRIES)]


def _loss(found: RecipeAssessment, measure: LossMeasure) -> float:
    """Tables hardly move when a column that is independent of the others is blanked."""
    if measure == "information_loss" or found.utility_score is None:
        return found.information_loss
    blanked = found.suppressed_cells / (found.rows * len(found.losses))
    return max(float(getattr(found.utility_score, measure)), blanked)
