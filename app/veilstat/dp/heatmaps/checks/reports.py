"""The pages of the owner's checks."""

from veilstat.core.reports.formats import count, number, percent
from veilstat.core.reports.plots import Axis, Series, share, xy_chart
from veilstat.core.reports.report import KeyFigure, Note, Report, Section, Table, Verdict
from veilstat.core.verdict import Tone
from veilstat.dp.heatmaps.checks.schemas import (
    AuditFindings,
    CensoringAuditResult,
    ComparisonResult,
    QualityResult,
)
from veilstat.dp.heatmaps.schemas import Method
from veilstat.privacy.accounting import Cost

_EXACT = "Computed from exact data, for the owner alone: do not publish this page."
_WANTED_POWER, _TOLERATED_FALSE_ALARMS = 0.8, 0.05


def quality(result: QualityResult, method: Method, cost: Cost) -> Report:
    chosen = result.adaptive if method == "adaptive" else result.plain
    misplaced = chosen.l1_error / 2
    tone: Tone = "good" if misplaced < 0.2 else "caution" if misplaced < 0.5 else "danger"
    verdict = Verdict(
        tone,
        f"At epsilon {float(cost.epsilon):g}, {percent(1 - misplaced)} of the mass is in the right "
        "cell and frame",
        "" if tone == "good" else "Larger cells, longer frames or more epsilon would raise that.",
    )
    methods = Table(
        ["Method", "Earth mover's distance, m", "L1 error", "Correlation", "Hot spots kept"],
        [
            [name, s.earth_movers_distance, s.l1_error, s.correlation, percent(s.hot_spots_kept)]
            for name, s in (("Adaptive", result.adaptive), ("Plain", result.plain))
        ],
    )
    counts = result.points.model_dump(exclude={"warnings"})
    rows = [[reason.replace("_", " ").capitalize(), n] for reason, n in counts.items() if n]
    sections = [
        Section("Both methods", [methods]),
        Section("Rows", [*map(Note, result.points.warnings), Table(["Fate", "Rows"], rows)]),
    ]
    figures = [
        KeyFigure(f"{number(chosen.earth_movers_distance)} m", "is how far mass moves, on average"),
        KeyFigure(number(chosen.correlation), "correlation with the exact maps"),
        KeyFigure(percent(chosen.hot_spots_kept), "of hot spots are kept"),
    ]
    return Report("Heat map quality", verdict, sections, _EXACT, figures)


def comparison(result: ComparisonResult, threshold: float) -> Report:
    rates = result.by_epsilon
    enough = [
        rate.epsilon
        for rate in rates
        if (rate.power is None or rate.power >= _WANTED_POWER)
        and (rate.false_alarm_rate or 0) <= _TOLERATED_FALSE_ALARMS
    ]
    standard = f"{_WANTED_POWER:.0%} power with at most {_TOLERATED_FALSE_ALARMS:.0%} false alarms"
    verdict = Verdict("caution", f"No epsilon tried reaches {standard}", "Try larger zones.")
    if not result.zones_that_differ:
        verdict = Verdict(
            "neutral", "No zone differs on the exact maps", "Any found is a false alarm."
        )
    elif enough:
        verdict = Verdict("good", f"Epsilon {enough[0]:g} for each map reaches {standard}")
    rule = (
        f"A zone differs if its shares of the two maps are more than {percent(threshold)} "
        f"of the total apart. On the exact maps {result.zones_that_differ:,} of "
        f"{count(result.zones, 'zone')} do."
    )
    curves: dict[str, list[float | None]] = {
        "Power": [rate.power for rate in rates],
        "False alarms": [rate.false_alarm_rate for rate in rates],
        "Same decision": [rate.agreement for rate in rates],
    }
    epsilons = [rate.epsilon for rate in rates]
    series = [
        Series(name, epsilons, [value or 0 for value in values], style="line+points")
        for name, values in curves.items()
        if None not in values
    ]
    plot = xy_chart("Decisions", series, x=Axis("Epsilon", log=True), y=Axis("Rate", share, low=0))
    rows = [[r.epsilon, *map(percent, (r.power, r.false_alarm_rate, r.agreement))] for r in rates]
    section = Section("By epsilon", [rule, plot, Table(["Epsilon", *curves], rows)])
    return Report("A/B check", verdict, [section], _EXACT)


def audit(result: CensoringAuditResult, people: int) -> Report:
    if result.leaks or not result.values_unchanged:
        verdict = Verdict("danger", "The release leaks the censored areas", "Do not publish it.")
    else:
        explanation = "The values before noise are the same whether or not anyone was there."
        if not result.control.leaks:
            explanation += " The attacks missed the leaky control too, so plant more people."
        tone: Tone = "good" if result.control.leaks else "caution"
        verdict = Verdict(tone, "No attack beat a guess from the surroundings", explanation)
    method = (
        "Releases were simulated with the censored areas empty, and with their real visitors and "
        f"{count(people, 'planted person', 'planted people')}. Each attack rebuilt the withheld "
        "cells from the published ones. What it makes of the empty areas is the guess."
    )
    control = "To show that the attacks work, they also ran on a map masked only after smoothing."
    sections = [
        Section("This release", [method, _attacks(result)]),
        Section("A leaky control", [control, _attacks(result.control)]),
    ]
    return Report("Censoring audit", verdict, sections, _EXACT)


def _attacks(findings: AuditFindings) -> Table:
    return Table(
        ["Attack", "Error", "Error of the guess", "Recovered", "AUC (0.5 is chance)", "Leaks"],
        [
            [a.attack.capitalize(), a.error, a.guess_error, percent(a.recovered), a.auc, a.leaks]
            for a in findings.attacks
        ],
    )
