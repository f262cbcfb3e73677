"""The search: every candidate is applied and scored, and the curator chooses."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from veilstat.core.arrays import on_one_thread
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import percent
from veilstat.sdc.anonymize.assessment import assess, compare, prepare_original
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import Trial
from veilstat.sdc.anonymize.masking import mask
from veilstat.sdc.anonymize.schemas import RecipeAssessment
from veilstat.sdc.anonymize.search_schemas import (
    Candidate,
    FailedCandidate,
    LossMeasure,
    SearchRequest,
    SearchResult,
)

_TRIALS_AT_ONCE = 2  # Each holds a copy of the table.


@dataclass(frozen=True)
class _Scored:
    trial: Trial
    assessment: RecipeAssessment
    loss: float

    @property
    def risk(self) -> float:
        return self.assessment.risk or 0.0

    @property
    def shortfall(self) -> float:
        """The greatest relative miss of any part of the target; 0 if all are met."""
        missed = [one for one in self.assessment.guarantees if not one.met]
        gaps = [abs(one.reached - one.stated) / max(one.reached, one.stated) for one in missed]
        return max(gaps, default=0.0)

    def beats(self, other: "_Scored") -> bool:
        """One that misses the target never pushes one that meets it off the front."""
        mine, theirs = ((one.risk, one.loss, one.shortfall > 0) for one in (self, other))
        return mine != theirs and all(a <= b for a, b in zip(mine, theirs, strict=True))


@on_one_thread
def search(
    source: SourceTable,
    request: SearchRequest,
    trials: Sequence[Trial],
    progress: Callable[[float, str], None],
) -> SearchResult:
    original = prepare_original(source, trials[0].recipe)

    def attempt(trial: Trial) -> _Scored | FailedCandidate:
        try:
            draft = mask(source, trial.recipe)
            found = assess(trial.recipe, draft, draft.table, compare(original, trial.recipe, draft))
        except InvalidRequest as error:
            return FailedCandidate(description=trial.description, reason=error.detail)
        return _Scored(trial, found, _loss(found, request.loss))

    outcomes = []
    with ThreadPoolExecutor(_TRIALS_AT_ONCE) as pool:
        attempts = pool.map(attempt, trials)
        for position, trial in enumerate(trials):
            progress(position / len(trials), f"Trying {trial.description}")
            outcomes.append(next(attempts))
    scored = [one for one in outcomes if isinstance(one, _Scored)]
    failed = [one for one in outcomes if isinstance(one, FailedCandidate)]
    if not scored:
        raise InvalidRequest(f"No candidate could be applied. {failed[0].reason}")

    scored.sort(key=lambda one: (one.loss, one.risk))
    candidates = [_candidate(number, one, scored) for number, one in enumerate(scored, 1)]
    nearest = candidates[min(range(len(scored)), key=lambda at: scored[at].shortfall)]
    outcome = f"{nearest.description} (risk {percent(nearest.risk)}, loss {percent(nearest.loss)})"
    return SearchResult(
        dataset=source.dataset,
        version=source.version,
        verdict=f"Candidate {nearest.number} meets the target with the least loss: {outcome}."
        if nearest.meets_target
        else f"No candidate meets the target. Candidate {nearest.number} comes closest: {outcome}.",
        risk_before=scored[0].assessment.risk_before,
        best=nearest if nearest.meets_target else None,
        closest=None if nearest.meets_target else nearest,
        front=[candidate.number for candidate in candidates if candidate.on_front],
        candidates=candidates,
        failed=failed,
    )


def _loss(assessment: RecipeAssessment, measure: LossMeasure) -> float:
    if measure == "information_loss" or assessment.utility_score is None:
        return assessment.information_loss
    return float(getattr(assessment.utility_score, measure))


def _candidate(number: int, scored: _Scored, everyone: Sequence[_Scored]) -> Candidate:
    found, recipe, meets = scored.assessment, scored.trial.recipe, scored.shortfall == 0
    return Candidate(
        number=number,
        description=scored.trial.description,
        k=found.k or 0,
        risk=scored.risk,
        scored_by="linkage" if found.linkage else "class_sizes",
        loss=scored.loss,
        information_loss=found.information_loss,
        utility_score=found.utility_score,
        meets_target=meets,
        on_front=not any(other.beats(scored) for other in everyone),
        # The curator may pick one that misses the target, and it must then run.
        recipe=recipe if meets else recipe.model_copy(update={"target": None}),
    )
