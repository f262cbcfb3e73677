"""The search: every candidate is applied and scored, and the curator chooses."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, takewhile

from veilstat.core.arrays import on_one_thread
from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import percent
from veilstat.sdc.anonymize.assessment import assess, compare, prepare_original
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import Trial, with_diversity
from veilstat.sdc.anonymize.masking import mask
from veilstat.sdc.anonymize.roles import completed
from veilstat.sdc.anonymize.schemas import RecipeAssessment
from veilstat.sdc.anonymize.search_schemas import (
    Candidate,
    FailedCandidate,
    LossMeasure,
    SearchRequest,
    SearchResult,
)

_TRIALS_AT_ONCE = 2  # Each holds a copy of the table.
_RETRIES = 3
_DIGITS = 9  # Sums in another order must not break a tie.


@dataclass(frozen=True)
class _Scored:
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

    def beats(self, other: "_Scored") -> bool:
        """One that is not safe never pushes one that is off the front."""
        mine, theirs = (
            (one.risk, one.loss, one.shortfall > 0, not one.is_safe) for one in (self, other)
        )
        return mine != theirs and all(a <= b for a, b in zip(mine, theirs, strict=True))


@on_one_thread
def search(
    source: SourceTable,
    columns: Sequence[Column],
    request: SearchRequest,
    trials: Sequence[Trial],
    progress: Callable[[float, str], None],
) -> SearchResult:
    original = prepare_original(source, trials[0].recipe)

    def attempt(trial: Trial) -> _Scored | FailedCandidate:
        try:
            recipe = completed(trial.recipe, source.description)
            draft = mask(source, recipe, seed=0)
            found = assess(recipe, draft, draft.table, compare(original, recipe, draft))
        except InvalidRequest as error:
            return FailedCandidate(description=trial.description, reason=error.detail)
        return _Scored(trial, found, _loss(found, request.loss))

    outcomes: list[_Scored | FailedCandidate] = []

    def run(some: Sequence[Trial]) -> list[_Scored]:
        with ThreadPoolExecutor(_TRIALS_AT_ONCE) as pool:
            attempts = pool.map(attempt, some)
            for trial in some:
                progress(len(outcomes) / (len(trials) + _RETRIES), f"Trying {trial.description}")
                outcomes.append(next(attempts))
        scored = (one for one in outcomes if isinstance(one, _Scored))
        return sorted(scored, key=lambda one: (round(one.loss, _DIGITS), round(one.risk, _DIGITS)))

    scored = run(_retries(run(trials)))
    failed = [one for one in outcomes if isinstance(one, FailedCandidate)]
    if not scored:
        raise InvalidRequest(f"No candidate could be applied. {failed[0].reason}")

    candidates = [_candidate(number, one, scored) for number, one in enumerate(scored, 1)]
    distances = [(not one.is_safe, one.shortfall, len(one.disclosed)) for one in scored]
    nearest = candidates[distances.index(min(distances))]
    released = trials[0].recipe.released()
    return SearchResult(
        dataset=source.dataset,
        version=source.version,
        columns=[column.name for column in columns if column.name in released],
        left_out=[column.name for column in columns if column.name not in released],
        verdict=_headline(nearest),
        tone=nearest.tone,
        findings=[nearest.verdict, *nearest.findings],
        risk_before=scored[0].assessment.risk_before,
        best=nearest if nearest.tone == "good" else None,
        closest=None if nearest.tone == "good" else nearest,
        front=[candidate.number for candidate in candidates if candidate.on_front],
        candidates=candidates,
        failed=failed,
    )


def _retries(scored: Sequence[_Scored]) -> list[Trial]:
    """Those that would beat the best but for the sensitive values that they give away."""
    better = takewhile(lambda one: not one.is_safe, scored)
    leaky = (one for one in better if one.disclosed and not one.shortfall)
    retries = (with_diversity(one.trial, [*one.assessment.people_disclosed]) for one in leaky)
    return [*islice(filter(None, retries), _RETRIES)]


def _headline(nearest: Candidate) -> str:
    outcome = f"{nearest.description} (risk {percent(nearest.risk)}, loss {percent(nearest.loss)})"
    if nearest.tone == "good":
        return f"Candidate {nearest.number} meets the target with the least loss: {outcome}."
    fault = "that meets the target is safe" if nearest.meets_target else "meets the target"
    return f"No candidate {fault}. Candidate {nearest.number} comes closest: {outcome}."


def _loss(found: RecipeAssessment, measure: LossMeasure) -> float:
    """Tables hardly move when a column that is independent of the others is blanked."""
    if measure == "information_loss" or found.utility_score is None:
        return found.information_loss
    blanked = found.suppressed_cells / (found.rows * len(found.losses))
    return max(float(getattr(found.utility_score, measure)), blanked)


def _candidate(number: int, scored: _Scored, everyone: Sequence[_Scored]) -> Candidate:
    found, meets = scored.assessment, scored.shortfall == 0
    return Candidate(
        number=number,
        description=scored.trial.description,
        verdict=found.verdict,
        tone=found.tone,
        findings=found.findings,
        k=found.k or 0,
        risk=scored.risk,
        scored_by="linkage" if found.linkage else "class_sizes",
        loss=scored.loss,
        information_loss=found.information_loss,
        utility_score=found.utility_score,
        meets_target=meets,
        on_front=not any(other.beats(scored) for other in everyone),
        # The curator may pick one that misses the target, and it must then run.
        recipe=scored.trial.recipe.model_copy(update={"accept_miss": not meets}),
    )
