"""The reports of a release and of a search. Both are for the dataset's owner."""

import json
from collections.abc import Iterator, Sequence

from veilstat.core.reports.formats import count, percent
from veilstat.core.reports.plots import Axis, Series, share, xy_chart
from veilstat.core.reports.report import (
    Block,
    Bullets,
    Code,
    KeyFigure,
    Note,
    Report,
    Section,
    Table,
    Verdict,
)
from veilstat.core.verdict import Counted
from veilstat.sdc.anonymize.kanonymity.criteria import ROUNDING
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.release import AnonymizedRelease
from veilstat.sdc.anonymize.schemas import AnonymizeResult, ClassRisk, Guarantee
from veilstat.sdc.anonymize.search_schemas import Candidate, SearchRequest, SearchResult
from veilstat.sdc.risk.unicity import MAX_POINTS
from veilstat.sdc.utility.report import utility_sections

_LIMITS = Section(
    "What this does not promise",
    [
        Note(
            "These methods are not differential privacy. The figures hold against an intruder who "
            "knows the listed quasi-identifiers and nothing else. Other columns, and a second "
            "release of the same people, can undo the protection.",
            "neutral",
        ),
        "This report describes the original data too. Hand over the data, not the report.",
    ],
)
_MATCHED = "re-identified, if known to be in the file"
_MEASURES = {
    "generalisation": "Share of the other values under a cell's label",
    "squared_error": "Squared error as a share of the variance",
    "changed": "Share of cells changed",
}
_LOSSES = {
    "two_way": "Distance of two-way tables",
    "one_way": "Distance of one-way tables",
    "entropy_lost": "Entropy lost",
    "information_loss": "Information loss",
}


def release_report(release: AnonymizedRelease) -> Report:
    result = release.result
    advice = [text for text in result.warnings if text not in (result.verdict, *result.findings)]
    sections = [Section("Before you hand it over", [*map(Note, advice)])]
    sections += [Section("Risk", [*_risk(result)]), Section("Information loss", [*_loss(result)])]
    if result.utility and release.comparison:
        sections += utility_sections(release.comparison)
    sections += [Section("Recipe", [*_recipe(release)]), _LIMITS]
    figures = [KeyFigure(f"{result.rows:,}", "rows released")]
    if result.k is not None:
        if not result.linkage or any(one.measure == "k" for one in result.guarantees):
            figures.append(KeyFigure(f"k = {result.k}", f"{result.counted} in the smallest class"))
        figures.append(KeyFigure(percent(result.risk), _MATCHED))
    figures.append(KeyFigure(percent(result.information_loss), "information loss"))
    return Report(
        "Anonymisation report",
        Verdict.of(result),
        sections,
        f"{result.dataset}, version {result.version}",
        figures,
    )


def _risk(result: AnonymizeResult) -> Iterator[Block]:
    if result.risk_before and result.risk_after:
        before, after = (
            dict(_figures(risk, result.counted)) for risk in (result.risk_before, result.risk_after)
        )
        counted = f"{result.counted}, by {result.privacy_unit}" if result.privacy_unit else "rows"
        yield Table(
            ["Measure", "Before", "After"],
            [[name, value, after.get(name)] for name, value in before.items()],
            "After is recomputed from the written file, in which * is a value of its own. "
            f"Classes count {counted}.",
        )
    if linkage := result.linkage:
        sampled = f" (at most {percent(linkage.high)}, with 95% confidence)" * (
            linkage.tried < result.rows
        )
        yield (
            "Class sizes say little of perturbed values, so records were also linked by distance. "
            "An intruder who knows the true values picks the right record for "
            f"{percent(linkage.rate)} of the {linkage.tried:,} that were tried{sampled}."
        )
    if result.tied_rows:
        yield Table(
            ["Rows tied by", *(count(known, "known row") for known in range(1, MAX_POINTS + 1))],
            [[one.column, *map(percent, one.singled_out)] for one in result.tied_rows],
            "The share singled out by the quasi-identifiers of a few rows, drawn at random.",
        )
    if result.guarantees:
        yield Table(
            ["Stated by", "Columns", "Measure", "Stated", "In the file"],
            [
                [g.source, ", ".join(g.columns), _measure(g), g.stated, g.reached]
                for g in result.guarantees
            ],
        )


def _measure(guarantee: Guarantee) -> str:
    return guarantee.measure + (f", by {guarantee.counted_by}" if guarantee.counted_by else "")


def _figures(risk: ClassRisk, counted: Counted) -> Iterator[tuple[str, float | str]]:
    yield "k", risk.k
    yield "Equivalence classes", risk.classes
    yield f"{counted.capitalize()} alone in their class", risk.sample_uniques
    yield f"By class sizes: {_MATCHED}", percent(risk.match_rate)
    if risk.global_risk < risk.match_rate - ROUNDING:
        yield "By the weights: re-identified, if not known to be in it", percent(risk.global_risk)
    for name, sensitive in risk.sensitive.items():
        yield f"Distinct l of {name}", sensitive.distinct_l
        yield f"Entropy l of {name}", sensitive.entropy_l
        yield f"t of {name}", sensitive.t


def _loss(result: AnonymizeResult) -> Iterator[Block]:
    if result.losses:
        yield Table(
            ["Column", "Loss", "Cells suppressed", "Measured as"],
            [[c.name, percent(c.loss), c.suppressed, _MEASURES[c.measure]] for c in result.losses],
        )
    if result.dropped_rows:
        yield f"Left out: {count(result.dropped_rows, 'row')}, counted as wholly lost."
    if score := result.utility_score:
        yield (
            f"On average, {percent(score.one_way)} of records change cells in a one-way table and "
            f"{percent(score.two_way)} in a two-way table. The columns lose "
            f"{percent(score.entropy_lost)} of their entropy."
        )


def _recipe(release: AnonymizedRelease) -> Iterator[Block]:
    facts = list(release.result.notes)
    if release.unchanged:
        facts.append(f"Released unchanged: {', '.join(release.unchanged)}.")
    yield Bullets([*facts, "Rows are in random order, and all other columns are left out."])
    yield Code(_as_json(release.recipe))


def _as_json(recipe: Recipe) -> str:
    """A step to a line, so that long hierarchies do not bury the rest."""
    options = recipe.model_dump(mode="json", exclude_defaults=True)
    steps = ",\n  ".join(json.dumps(step, ensure_ascii=False) for step in options.pop("steps"))
    rest = "".join(
        f',\n "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in options.items()
    )
    return f'{{"steps": [\n  {steps}]{rest}}}'


def search_report(request: SearchRequest, result: SearchResult) -> Report:
    measured = [one for one in result.candidates if not one.sampled_rows]
    front = sorted((one for one in measured if one.on_front), key=lambda one: one.risk)
    groups = {
        "On the front, safe": [one for one in front if one.tone == "good"],
        "On the front, not safe": [one for one in front if one.tone != "good"],
        "Beaten by another": [one for one in measured if not one.on_front],
        "Tried only on a sample": [one for one in result.candidates if one.sampled_rows],
    }
    series = [
        Series(
            name,
            [c.risk for c in some],
            [c.loss for c in some],
            "points",
            [str(c.number) for c in some if c.on_front],
        )
        for name, some in groups.items()
        if some
    ]
    plot = xy_chart(
        "Risk against loss",
        series,
        x=Axis("People re-identified", share, low=0),
        y=Axis(_LOSSES[request.loss], share, low=0),
        caption="Nearer the origin is better. Numbers are those of the table.",
    )
    sections = [Section("The Pareto front", [plot, _candidates(front)])]
    if beaten := groups["Beaten by another"]:
        sections.append(Section("The other candidates", [_candidates(beaten)]))
    if sampled := groups["Tried only on a sample"]:
        caveat = "People are rarer in a sample, so these figures tend to overstate risk and loss."
        sections.append(Section("Tried only on a sample", [caveat, _candidates(sampled)]))
    if result.failed:
        reasons = [f"{one.description}. {one.reason}" for one in result.failed]
        sections.append(Section("Could not be applied", [Bullets(reasons)]))
    return Report(
        "Search for a recipe",
        Verdict.of(result),
        [*sections, _LIMITS],
        f"{result.dataset}, version {result.version}",
        [
            KeyFigure(percent(result.risk_before.match_rate), "re-identified in the data as it is"),
            KeyFigure(str(len(result.candidates)), "candidates scored"),
            KeyFigure(str(sum(one.tone == "good" for one in result.candidates)), "are safe"),
        ],
    )


def _candidates(candidates: Sequence[Candidate]) -> Table:
    return Table(
        ["No.", "Method", "k", "Risk", "Scored by", "Loss", "Meets the target", "Verdict"],
        [
            [
                c.number,
                c.description,
                c.k,
                percent(c.risk),
                c.scored_by.replace("_", " "),
                percent(c.loss),
                c.meets_target,
                c.verdict,
            ]
            for c in candidates
        ],
    )
