"""The risk report, written for a data protection officer."""

import numpy as np

from veilstat.core.reports.formats import count, number, percent
from veilstat.core.reports.plots import Axis, Series, bar_chart, share, xy_chart
from veilstat.core.reports.report import (
    Block,
    Bullets,
    KeyFigure,
    Note,
    Report,
    Section,
    Table,
    Verdict,
)
from veilstat.core.verdict import Counted
from veilstat.sdc.description.identifiers import HOLDS
from veilstat.sdc.risk.assessment import Assessment
from veilstat.sdc.risk.schemas import (
    ClassSizes,
    PopulationUniqueness,
    RiskRequest,
    RiskResult,
    Suda,
    TrackRisk,
)
from veilstat.sdc.risk.summary import caveats
from veilstat.sdc.risk.unicity import MAX_POINTS
from veilstat.sdc.risk.uniques import members
from veilstat.sdc.risk.verdict import span

_EXPOSED_RECORDS = 10
_CELL_CHARACTERS = 60


def risk_report(assessment: Assessment, result: RiskResult) -> Report:
    return _report(assessment.request, result, caveats(assessment), _most_exposed(assessment))


def classes_report(request: RiskRequest, result: RiskResult) -> Report:
    """For a table of which only counts were seen."""
    return _report(request, result, result.notes, [])


def _report(
    request: RiskRequest, result: RiskResult, notes: list[str], exposed: list[Block]
) -> Report:
    population = result.population_uniqueness
    sections = {
        "Columns that may name people outright": _identifiers(result),
        "Whom their tracks single out": _tracks(result.tracks) if result.tracks else [],
        "Who stands out": [*_classes(request, result), *exposed],
        "Through which columns": _columns(result, result.suda) if result.suda else [],
        "In the whole population": _population(population, request.cluster, result.counted)
        if population
        else [],
        "What an equivalence class gives away": _sensitive(result),
        "How this was measured": _method(request, result, notes),
    }
    figures = [
        KeyFigure(number(result.k), "is k, the size of the smallest class"),
        KeyFigure(percent(result.sample_uniqueness), "are unique in the table"),
        KeyFigure(number(result.expected_reidentifications), "re-identifications are expected"),
    ]
    if population:
        figures.append(KeyFigure(percent(population.estimate), "are unique in the population"))
    return Report(
        "Re-identification risk",
        Verdict.of(result),
        [Section(title, blocks) for title, blocks in sections.items()],
        subtitle=f"{count(result.rows, 'row')}. Quasi-identifiers: "
        f"{', '.join(request.quasi_identifiers)}.",
        key_figures=figures,
    )


def _identifiers(result: RiskResult) -> list[Block]:
    rows = [
        (found.column, HOLDS[found.kind], percent(found.share))
        for found in result.direct_identifiers
    ]
    if not rows:
        return []
    advice = "Remove, coarsen or pseudonymise these: each can identify people whatever k is."
    return [Note(advice), Table(["Column", "Holds", "Share of cells"], rows)]


def _tracks(tracks: TrackRisk) -> list[Block]:
    known = [count(points, "point") for points in range(1, MAX_POINTS + 1)]
    rows = [
        [
            one.cell_metres,
            one.period_hours or "Time unknown",
            *map(percent, one.singled_out),
            "Exact" if one.exact else "Estimated",
        ]
        for one in tracks.points
    ]
    return [
        "An intruder knows some of the places where a person was, and when. The person is singled "
        "out if nobody else's track has all of those points.",
        Table(
            ["Cell (metres)", "Period (hours)", *known, "Figures"],
            rows,
            "Points are drawn at random from the person's track. An estimate has a standard error "
            "of at most half a percentage point.",
        ),
        Table(
            ["Cell (metres)", "Singled out by home and work"],
            [[one.cell_metres, percent(one.singled_out)] for one in tracks.home_and_work],
            "A person's two most visited cells stand for their home and their work.",
        ),
    ]


def _band(band: ClassSizes) -> str:
    if band.largest is None:
        return f"{band.smallest} or more"
    return (
        f"{band.smallest} to {band.largest}" if band.largest > band.smallest else f"{band.largest}"
    )


def _classes(request: RiskRequest, result: RiskResult) -> list[Block]:
    units, are_people = result.counted.capitalize(), result.counted is Counted.PEOPLE
    own = result.expected_reidentifications, result.global_risk, result.max_risk
    risks = [("Person" if are_people else "Household", *own)]
    if home := result.household:
        risks.append(
            ("Household", home.expected_reidentifications, home.global_risk, home.max_risk)
        )
    assumption = (
        "It takes the weights to say how many people outside the table look the same."
        if request.weight
        else "Without weights, it assumes that the intruder knows who is in the table."
    )
    return [
        f"An equivalence class is the {result.counted} that agree on every quasi-identifier. The "
        "smaller it is, the easier its members are to find. "
        f"This table has {number(result.classes)}.",
        bar_chart(
            f"{units} by the size of their equivalence class",
            [_band(band) for band in result.class_sizes],
            {units: [band.people for band in result.class_sizes]},
        ),
        f"Risk is the probability that a match on the quasi-identifiers is right. {assumption}",
        Table(["Risk by", f"{units} expected to be affected", "Mean risk", "Greatest risk"], risks),
    ]


def _most_exposed(assessment: Assessment) -> list[Block]:
    scores, uniques = assessment.suda, assessment.uniques
    scored = np.flatnonzero(scores.suda)
    rows = []
    for group in scored[np.argsort(-scores.suda[scored], kind="stable")[:_EXPOSED_RECORDS]]:
        row = int(np.argmax(assessment.classes.of_row.codes == group))
        smallest = uniques.subsets[uniques.msu_subsets[uniques.msu_classes == group].min()]
        facts = []
        for key in (assessment.data.keys[key] for key in members(int(smallest))):
            value = key.values[int(key.coded.codes[row])].cast("string").as_py()
            facts.append(f"{key.name} = {'(empty)' if value is None else value[:_CELL_CHARACTERS]}")
        rows.append((str(row), ", ".join(facts), scores.suda[group], assessment.risk[group]))
    caption = "The most exposed records, with rows counted from 0. These are real people's values."
    return (
        [Table(["Row", "The only one with", "SUDA score", "Risk"], rows, caption)] if rows else []
    )


def _columns(result: RiskResult, suda: Suda) -> list[Block]:
    worst = result.worst_subsets
    if not worst[-1].sample_uniques:
        return ["Nobody is unique on any set of the quasi-identifiers."]
    sizes = [len(subset.columns) for subset in worst]
    header = ["Columns", "Worst set", "Unique in the table", "Share"]
    rows: list[list[object]] = [
        [size, ", ".join(one.columns), one.sample_uniques, percent(one.sample_uniqueness)]
        for size, one in zip(sizes, worst, strict=True)
    ]
    lines = [Series("In the table", sizes, [one.sample_uniqueness for one in worst], "line+points")]
    if estimates := [one.population_uniqueness for one in worst if one.population_uniqueness]:
        header += ["In the population", "95% interval"]
        for row, interval in zip(rows, estimates, strict=True):
            row += [percent(interval.estimate), span(interval)]
        middle, low, high = np.transpose([(one.estimate, one.low, one.high) for one in estimates])
        lines.append(Series("In the population", sizes, middle, "line+points", band=(low, high)))
    ranked = sorted(suda.contributions.items(), key=lambda item: -item[1])
    return [
        bar_chart(
            "Each column's part in singling people out",
            [name for name, _ in ranked],
            {"Contribution": [part for _, part in ranked]},
            format=percent,
            caption="The share of SUDA scores from sets with the column. Coarsen the first.",
        ),
        xy_chart(
            f"{result.counted.capitalize()} unique on the worst set of each size",
            lines,
            x=Axis("Columns that the intruder knows", whole=True),
            y=Axis("Unique", share, low=0),
        ),
        Table(header, rows),
    ]


def _population(
    population: PopulationUniqueness, cluster: str | None, counted: Counted
) -> list[Block]:
    models = population.models
    blocks: list[Block] = [
        "Somebody unique in the table may have a double outside it. We estimate that "
        f"{percent(population.estimate)} of the population have none ({span(population)}). For "
        f"{counted.of(population.likely_uniques)} in the table, that probability is above 95%."
    ]
    if population.keys_fix_cluster:
        blocks.append(
            f"The quasi-identifiers reveal each person's {cluster}, and those were sampled whole. "
            "So whoever is unique in the table is unique in the population."
        )
    else:
        estimates = [population.estimate, models.latent_class, models.copula, models.pitman_yor]
        chart = bar_chart(
            "Population uniqueness by model",
            ["Estimate", "Latent classes", "Gaussian copula", "Pitman-Yor"],
            {"Unique": estimates},
            format=percent,
            caption="The estimate uses latent classes and, in small samples, the copula.",
        )
        blocks.append(chart)
    if determined := population.determined_columns:
        rows = [(one.column, ", ".join(one.determined_by)) for one in determined]
        blocks.append(Table(["Column", "Follows from"], rows, "Left out of the models"))
    if not cluster:
        blocks.append(
            Note(
                "This assumes that people were sampled one by one. If whole groups were, such as "
                "school classes, it can be far too low: name their column as the cluster.",
                "neutral",
            )
        )
    if population.records:
        probabilities = [
            (str(place), one.sample_matches, percent(one.p_unique), percent(one.p_correct_match))
            for place, one in enumerate(population.records)
        ]
        header = ["Record", "Matches in the table", "Unique", "A match is right"]
        blocks.append(Table(header, probabilities, "The records that you supplied"))
    return blocks


def _sensitive(result: RiskResult) -> list[Block]:
    if not result.sensitive:
        return []
    rows = [
        (name, one.people_disclosed, one.distinct_l, one.entropy_l, one.recursive_c, one.t)
        for name, one in result.sensitive.items()
    ]
    recursive = f"Recursive c (l = {next(iter(result.sensitive.values())).recursive_l})"
    return [
        "An intruder need not find the exact row if everybody in the class has the same secret. "
        "Diversity (l) counts the values in the least varied class: higher is safer. Recursive c "
        "is how far a class's commonest value outweighs its rarer ones, and closeness (t), from 0 "
        "to 1, how far a class departs from the whole table: lower is safer.",
        Table(
            [
                "Column",
                f"{result.counted.capitalize()} disclosed",
                "Distinct l",
                "Entropy l",
                recursive,
                "t",
            ],
            rows,
        ),
    ]


def _method(request: RiskRequest, result: RiskResult, notes: list[str]) -> list[Block]:
    facts = [
        f"{result.privacy_unit} tells apart the {result.counted.of(result.people)}."
        if result.privacy_unit
        else "Each row is taken to be a different person.",
        *(["An empty cell is one more value."] if request.missing == "category" else []),
    ]
    if result.suda:
        facts += [
            f"DIS scores assume a sampling fraction of {number(result.suda.sampling_fraction)}.",
            "records.csv scores every row, msus.csv lists the smallest sets of columns that single "
            "each one out, and subsets.csv counts the uniques of every set.",
        ]
    warning = "These figures are exact and describe real people. Guard this report like the table."
    return [*map(Note, notes), Bullets([*facts, warning])]
