"""Model-based synthesis from end to end: a real table in, a file and its measures out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pyarrow as pa

from veilstat.core.description import KnownColumns
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.synthesis.chain import Progress
from veilstat.sdc.synthesis.constraints import broken_by
from veilstat.sdc.synthesis.disclosure import Audit
from veilstat.sdc.synthesis.draws import BATCH_ROWS
from veilstat.sdc.synthesis.exports import check_formats
from veilstat.sdc.synthesis.population import Batch, Population
from veilstat.sdc.synthesis.relations.finding import with_relations
from veilstat.sdc.synthesis.schemas import (
    MAX_ROWS,
    ColumnTreatment,
    FoundRelation,
    Model,
    ModelRequest,
    ModelScore,
    RelationKind,
    RuleBreaches,
    SynthesisResult,
)
from veilstat.sdc.synthesis.survey import HouseholdSample, Relation, Survey, arrange, encode
from veilstat.sdc.synthesis.verdict import judge
from veilstat.sdc.utility.comparison import Comparison, Original

_HELD_OUT = 0.3
_TOLERATED_COPIES = 0.01


@dataclass(frozen=True)
class Synthesis:
    result: SynthesisResult
    comparison: Comparison | None
    audit: Audit | None


def synthesise(
    table: pa.Table,
    request: ModelRequest,
    write: Callable[[pa.Table], None],
    rng: np.random.Generator,
    progress: Callable[[float, str], None] = lambda fraction, stage: None,
    known: KnownColumns | None = None,
) -> Synthesis:
    """`write` gets the people a batch at a time, so memory does not grow with their number."""
    sample, roles = arrange(table, request, known)
    if request.rows is None and not request.has_known_counts:
        _check_implied(sample.weights.sum(), len(sample.weights))
    training, holdout = sample.split(request.holdout, rng) if request.holdout else (sample, None)
    survey = with_relations(encode(training, roles, request, rng), request, rng)
    _check_ignored(survey, request)

    method, ranking = request.method, []
    if method == "compare":
        ranking = rank_models(survey, request, rng, lambda f: progress(0.3 * f, "Comparing models"))
        method = ranking[0].method
    start = 0.3 if ranking else 0.0
    population = Population.fit(
        survey, request, method, rng, lambda f: progress(start + (0.5 - start) * f, "Fitting")
    )

    wanted = request.rows or _check_implied(population.structure.people, 1)
    check_formats(request.formats, wanted, len(roles.output))
    first, people, households, counted = None, 0, 0, np.zeros(1)
    for batch in population.batches(wanted, rng):
        write(batch.sample.table)
        first = first or batch
        people += batch.sample.table.num_rows
        households += len(batch.sample.layout.sizes)
        counted = counted + batch.margins
        progress(0.5 + 0.4 * min(people / wanted, 1), "Drawing people")
    if first is None:
        raise InvalidRequest(
            "Every household that the model drew was a rare real one. Use more rows or columns."
        )

    fit = population.census.fit(counted, wanted / round(population.structure.people))
    short = 0 if request.areas else wanted - people
    comparison = audit = None
    if request.report:
        progress(0.9, "Measuring utility and disclosure")
        original = as_original(replace(training, weights=population.weights), survey)
        comparison = original.compare(first.sample.table.select(roles.modelled))
        audit = Audit(survey, first.sample, holdout, rng)
    utility = comparison.utility if comparison else None
    disclosure = audit.disclosure if audit else None
    result = SynthesisResult(
        **dict(judge(disclosure, utility)),
        method=method,
        rows=people,
        households=None if request.household is None else households,
        columns=[_treatment(survey, name) for name in roles.output],
        rules=[
            RuleBreaches(rule=str(rule), real_rows=int(np.sum(~rule.holds(survey.frame))))
            for rule in population.rules
        ],
        relations=[_found(relation, survey, first) for relation in survey.relations],
        margins=fit.margins,
        margin_tables=fit.tables,
        ranking=ranking,
        notes=_notes(survey, request, short) + fit.notes,
        utility=utility,
        disclosure=disclosure,
    )
    return Synthesis(result, comparison, audit)


def _check_implied(people: float, least: int) -> int:
    if not max(1, least / 2) <= round(people) <= MAX_ROWS:
        flaw = f"over the limit of {MAX_ROWS:,}" if people > MAX_ROWS else "far fewer than the rows"
        raise InvalidRequest(
            f"The weights imply {people:,.0f} people, which is {flaw}. Say how many to make in "
            "`rows`.",
            field="rows",
        )
    return round(people)


def _check_ignored(survey: Survey, request: ModelRequest) -> None:
    """A misspelt name would leave its relation in force."""
    known = {*get_args(RelationKind), *(relation.name for relation in survey.relations)}
    for name in request.ignore_relations if request.relations else []:
        if name not in known:
            raise InvalidRequest(
                f"No relation is called {name!r}. Give a `name` from the `relations` of a result, "
                f"or one of the kinds: {', '.join(get_args(RelationKind))}.",
                field="ignore_relations",
            )


def _found(relation: Relation, survey: Survey, made: Batch) -> FoundRelation:
    real, synthetic = (
        int(broken_by(relation.constraints[:1], rows.frame, rows.sample.layout).sum())
        for rows in (survey, made)
    )
    return FoundRelation(
        name=relation.name,
        kind=relation.kind,
        columns=relation.columns,
        relation=relation.statement,
        kept=relation.kept,
        real_rows=real if relation.kept else None,
        synthetic_rows=synthetic if relation.kept else None,
    )


def _treatment(survey: Survey, name: str) -> ColumnTreatment:
    variable, treatment = survey.variables.get(name), "replaced"
    if name in survey.components:
        treatment = "component"
    elif name in survey.computed:
        treatment = "computed"
    elif variable:
        treatment = "amount" if variable.scale else "count" if variable.ordered else "category"
    return ColumnTreatment(column=name, treatment=treatment, per_household=name in survey.shared)


def _notes(survey: Survey, request: ModelRequest, short: int) -> list[str]:
    roles = survey.roles
    notes = [
        f"{name!r} looks like an identifier, so it holds serial numbers."
        for name in roles.replaced
        if name != request.household
    ]
    notes += [
        f"Left out of {name!r}: {count(withheld, 'value')} that too few households have."
        for name, column in survey.columns.items()
        if (withheld := int(column.withheld.sum()))
    ]
    notes += [
        f"Not kept, since too few households share each value: {relation.statement}."
        for relation in survey.relations
        if not relation.kept and {relation.kind, relation.name}.isdisjoint(request.ignore_relations)
    ]
    if survey.sample.layout.has_families and roles.age is None:
        notes.append("No column of ages was found. Name it in `age` for more lifelike households.")
    if short:
        off = f"{count(abs(short), 'person', 'people')} {'fewer' if short > 0 else 'more'}"
        notes.append(
            f"The file has {off} than asked for: households are whole, and none may match a rare "
            "real one."
        )
    return notes


def rank_models(
    survey: Survey, request: ModelRequest, rng: np.random.Generator, progress: Progress
) -> list[ModelScore]:
    """The best first. One that copies records comes last, however well it fits.

    Against its own training rows, the model that remembered most would win.
    """
    kept, held = survey.sample.split(_HELD_OUT, rng)
    training = with_relations(encode(kept, survey.roles, request, rng), request, rng)
    # Margins would pull every model away from the held-out rows alike.
    plain = request.model_copy(
        update={"margins": [], "margin_tables": {}, "areas": None, "rules": []}
    )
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
