"""The owner's report: how safe the synthetic people are, how they were made, and how useful."""

from dataclasses import replace

import numpy as np

from veilstat.core.reports.formats import count, percent
from veilstat.core.reports.plots import Axis, Series, share, xy_chart
from veilstat.core.reports.report import (
    Block,
    Bullets,
    KeyFigure,
    Report,
    Section,
    Table,
    Verdict,
)
from veilstat.sdc.synthesis.disclosure import Audit
from veilstat.sdc.synthesis.schemas import Copies, SynthesisResult
from veilstat.sdc.synthesis.verdict import judge
from veilstat.sdc.utility import report as utility_report
from veilstat.sdc.utility.comparison import Comparison

_MODELS = {"xgboost": "XGBoost", "forest": "Random forest", "logit": "Logistic regression"}
_TREATMENTS = {
    "category": "Categories",
    "count": "Ordered whole numbers",
    "amount": "Amounts, with no rare real one",
    "component": "A share of its total",
    "computed": "Computed from other columns",
    "replaced": "New serial numbers",
}
_MOST_MARGINS = 30
_MOST_RELATIONS = 100


def synthesis_report(
    result: SynthesisResult, comparison: Comparison, audit: Audit, subtitle: str
) -> Report:
    made = count(result.rows, "synthetic person", "synthetic people")
    if result.households:
        made += f" in {count(result.households, 'household')}"
    caveat = (
        "This is not differential privacy, and the report holds exact figures: keep it private."
    )
    return audit_report(
        comparison, audit, f"{subtitle}: {made}", caveat, [_method(result), _constraints(result)]
    )


def audit_report(
    comparison: Comparison, audit: Audit, subtitle: str, caveat: str, more: list[Section]
) -> Report:
    disclosure, utility = audit.disclosure, comparison.utility
    figures = [
        KeyFigure(_points(disclosure.copied_records), "points of copied records over chance")
    ]
    if households := disclosure.copied_households:
        figures.append(KeyFigure(_points(households), "points of copied households over chance"))
    figures += [f for f in utility_report.key_figures(utility) if "entropy" not in f.label][-2:]
    sections = [_disclosure(audit), *more, *utility_report.utility_sections(comparison)]
    found = Verdict.of(judge(disclosure, utility))
    verdict = replace(found, explanation=f"{found.explanation} {caveat}")
    return Report("Synthesis report", verdict, sections, subtitle, figures)


def _disclosure(audit: Audit) -> Section:
    disclosure, nearest = audit.disclosure, audit.disclosure.nearest_record
    held_out = (
        f"{count(len(audit.holdout.weights), 'real record')} that the model never saw"
        if audit.holdout
        else "each real household in turn, compared with all the others"
    )
    copies = {
        "Records equal to a unique real one": disclosure.copied_records,
        "Households with a real one's members": disclosure.copied_households,
    }
    rows = [
        [name, percent(each.synthetic), percent(each.holdout), _points(each)]
        for name, each in copies.items()
        if each
    ]
    distances = audit.closest_record_distances
    curves = [
        Series(name, np.sort(each), np.linspace(0, 1, len(each)), "step")
        for name, each in zip(("Synthetic", "Held out"), distances, strict=True)
    ]
    blocks: list[Block] = [
        "People resemble each other, so some matches are innocent. A holdout shows how many. "
        f"Here it is {held_out}.",
        Table(["", "Synthetic", "Held out", "Excess, points"], rows, "Copies"),
        "A synthetic record is nearer to the real data than a held-out one is "
        f"{percent(nearest.closer)} of the time. Up to about 50% is no nearer than a stranger.",
        xy_chart(
            "Distance to closest record",
            curves,
            x=Axis("Gower distance", low=0),
            y=Axis("Records within it", share, low=0),
            caption="Memorised records would put the synthetic curve left of the other.",
        ),
    ]
    return Section("Disclosure", blocks)


def _method(result: SynthesisResult) -> Section:
    blocks: list[Block] = [
        f"Each column was drawn from a model of those before it. Model: {_MODELS[result.method]}."
    ]
    if result.ranking:
        rows = [
            [_MODELS[score.method], percent(score.distance), f"{100 * score.excess_copies:+.1f}"]
            for score in result.ranking
        ]
        header = ["Model", "Distance from held-out tables", "Excess copies, points"]
        blocks.append(Table(header, rows, "The models, best first"))
    groups: dict[str, list[str]] = {}
    for column in result.columns:
        kind = _TREATMENTS[column.treatment] + "; one per household" * column.per_household
        groups.setdefault(kind, []).append(column.column)
    blocks.append(Table(["Drawn as", "Columns"], [[k, ", ".join(v)] for k, v in groups.items()]))
    if result.notes:
        blocks.append(Bullets(result.notes))
    return Section("How it was made", blocks)


def _constraints(result: SynthesisResult) -> Section:
    blocks: list[Block] = []
    if result.rules:
        rules = [[rule.rule, rule.real_rows] for rule in result.rules]
        blocks.append(
            Table(["Rule", "Real rows that break it"], rules, "Every synthetic row keeps these")
        )
    if kept := [relation for relation in result.relations if relation.kept][:_MOST_RELATIONS]:
        found = [[each.relation, each.real_rows, each.synthetic_rows] for each in kept]
        header = ["Relation", "Real rows that break it", "Synthetic rows that break it"]
        blocks.append(Table(header, found, "Found in the real rows"))
    if result.margins:
        worst = sorted(result.margins, key=lambda m: -abs(m.achieved - m.target))[:_MOST_MARGINS]
        rows = [[margin.margin, margin.target, margin.achieved] for margin in worst]
        blocks.append(Table(["Margin", "Target", "Achieved"], rows, "The furthest off first"))
    if result.margin_tables:
        header = ["Table", "Cells", "Missed", "Furthest off", "Target", "Achieved"]
        fits = [
            [f"{fit.table} ({fit.unit})", fit.cells, fit.missed, *dict(fit.furthest).values()]
            for fit in result.margin_tables
        ]
        blocks.append(Table(header, fits, "Cells that are missed by more than the tolerance"))
    return Section("Rules, relations and margins", blocks)


def _points(copies: Copies) -> str:
    return f"{round(100 * copies.excess, 1) + 0.0:+.1f}"
