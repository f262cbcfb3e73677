"""The search: candidates are applied and scored, and the curator chooses."""

from collections.abc import Callable, Sequence

from veilstat.core.arrays import on_one_thread
from veilstat.core.columns import Column
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import percent
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.grid import Trial
from veilstat.sdc.anonymize.scoring import RETRIES, ScoredTrial, Scorer
from veilstat.sdc.anonymize.screening import screening_sample, shortlist
from veilstat.sdc.anonymize.search_schemas import Candidate, SearchRequest, SearchResult


@on_one_thread
def search(
    source: SourceTable,
    columns: Sequence[Column],
    request: SearchRequest,
    trials: Sequence[Trial],
    progress: Callable[[float, str], None],
) -> SearchResult:
    sample = screening_sample(source, trials)
    passes = 2 if sample else 1

    def scorer(table: SourceTable, passed: int, where: str = "") -> Scorer:
        def on_trial(done: int, trial: Trial) -> None:
            share = (passed + done / (len(trials) + RETRIES)) / passes
            progress(share, f"Trying {trial.description}{where}")

        return Scorer(table, trials[0].recipe, request.loss, on_trial)

    whole, screened = scorer(source, passes - 1), list[ScoredTrial]()
    if sample:
        screen = scorer(sample, 0, " on a sample")
        screen.score(trials)
        screened, refused = screen.ranking, {one.description for one in screen.failed}
        whole.score([*shortlist(screened), *(t for t in trials if t.description in refused)])
    if not any(one.is_safe for one in whole.ranking):
        whole.score(trials)
    if not (scored := whole.ranking):
        raise InvalidRequest(f"No candidate could be applied. {whole.failed[0].reason}")

    candidates = [_candidate(number, one, scored) for number, one in enumerate(scored, 1)]
    distances = [(not one.is_safe, one.shortfall, len(one.disclosed)) for one in scored]
    nearest = candidates[distances.index(min(distances))]
    for one in screened:
        if sample and not whole.has_tried(one.trial):
            estimate = _candidate(len(candidates) + 1, one, screened)
            candidates.append(_as_estimate(estimate, sample.table.num_rows))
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
        failed=whole.failed,
    )


def _headline(nearest: Candidate) -> str:
    outcome = f"{nearest.description} (risk {percent(nearest.risk)}, loss {percent(nearest.loss)})"
    if nearest.tone == "good":
        return f"Candidate {nearest.number} meets the target with the least loss: {outcome}."
    fault = "that meets the target is safe" if nearest.meets_target else "meets the target"
    return f"No candidate {fault}. Candidate {nearest.number} comes closest: {outcome}."


def _candidate(number: int, scored: ScoredTrial, everyone: Sequence[ScoredTrial]) -> Candidate:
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
        sampled_rows=None,
        on_front=not any(other.beats(scored) for other in everyone),
        # The curator may pick one that misses the target, and it must then run.
        recipe=scored.trial.recipe.model_copy(update={"accept_miss": not meets}),
    )


def _as_estimate(candidate: Candidate, rows: int) -> Candidate:
    """What holds in a sample is not yet shown to hold in the file, so it is never green."""
    verdict = f"This was tried only on a sample of {rows:,} rows."
    if candidate.tone != "good":
        verdict += f" {candidate.verdict}"
    return candidate.model_copy(
        update={
            "sampled_rows": rows,
            "verdict": verdict,
            "tone": "caution" if candidate.tone == "good" else candidate.tone,
            "findings": [],
        }
    )
