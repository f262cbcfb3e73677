"""Estimates as a page with plots."""

from datetime import UTC, datetime

from veilstat.core.reports import formats, plots
from veilstat.core.reports.plots import Axis, share
from veilstat.core.reports.report import Block, KeyFigure, Note, Report, Section, Table, Verdict
from veilstat.dp.ldp.schemas import Estimates, EstimateSeries, NumberEstimate, ShareEstimate

_PLOTTED_VALUES = 25
_PLOTTED_LINES = 6
_LISTED_VALUES = 1000
_DAY = 86_400


def estimates_page(name: str, result: Estimates) -> Report:
    if result.mean:
        return _numbers_page(name, result)
    ranked = sorted(result.estimates, key=lambda one: -one.share)
    top, detected = ranked[:_PLOTTED_VALUES], sum(one.detected for one in ranked)
    bars = plots.bar_chart(
        "The largest shares",
        [one.value for one in top],
        {"Share": [one.share for one in top]},
        intervals={"Share": ([one.low for one in top], [one.high for one in top])},
        format=formats.percent,
        caption="Whiskers are 95% intervals.",
    )
    blocks: list[Block] = [bars]
    blocks += [
        Note(f"These cannot be told apart: {', '.join(g)}.") for g in result.indistinguishable
    ]
    rows = [
        (one.value, *map(formats.percent, (one.share, *_ends(one))), one.detected)
        for one in ranked[:_LISTED_VALUES]
    ]
    table = Table(("Value", "Share", *_end_names(result), "Detected"), rows)
    figures = [KeyFigure(formats.number(result.reports), "reports")]
    if result.unexplained:
        figures.append(KeyFigure(formats.percent(result.unexplained.share), "hold other values"))
    verdict = Verdict(
        "neutral",
        f"{detected:,} of {formats.count(len(ranked), 'value')} stand out from the noise",
        "On average, at most one detection in twenty is false.",
    )
    sections = [Section("Shares", blocks), Section("Values, largest first", [table])]
    for question in result.questions or ():
        answers = [
            (one.value, *map(formats.percent, (one.share, *_ends(one))))
            for one in question.estimates[:_LISTED_VALUES]
        ]
        names = ("Value", "Share", *_end_names(result))
        sections.append(Section(question.name, [Table(names, answers)]))
    return Report(f"Estimates for {name}", verdict, sections, _period(result, result), figures)


def _numbers_page(name: str, result: Estimates) -> Report:
    rows = [
        (label, *map(formats.number, (one.value, *_ends(one))))
        for label, one in _statistics(result)
    ]
    verdict = Verdict(
        "neutral", formats.count(result.reports, "report"), "Low and high are 95% intervals."
    )
    table = Table(("Statistic", "Estimate", *_end_names(result)), rows)
    section = Section("Mean and quantiles", [table])
    return Report(f"Estimates for {name}", verdict, [section], _period(result, result))


def _end_names(result: Estimates) -> list[str]:
    if result.false_reports is None:
        return ["Low", "High"]
    allowed = formats.count(result.false_reports, "false report")
    return ["Low", "High", f"Low with {allowed}", f"High with {allowed}"]


def _ends(one: ShareEstimate | NumberEstimate) -> list[float]:
    ends = (one.low, one.high, one.robust_low, one.robust_high)
    return [end for end in ends if end is not None]


def _band(one: ShareEstimate | NumberEstimate) -> tuple[float, float]:
    """The robust interval, if there is one."""
    low, high = _ends(one)[-2:]
    return low, high


def _statistics(result: Estimates) -> list[tuple[str, NumberEstimate]]:
    quantiles = [(f"Quantile {one.quantile:g}", one) for one in result.quantiles or ()]
    return [("Mean", result.mean), *quantiles] if result.mean else []


def _histories(points: list[Estimates]) -> list[tuple[str, list[tuple[float, float, float]]]]:
    """For each line of the plot, its estimate and interval at each point."""
    if points[0].mean:
        return [
            (history[0][0], [(one.value or 0, *_band(one)) for _, one in history])
            for history in zip(*map(_statistics, points), strict=True)
        ]
    histories = zip(*(point.estimates for point in points), strict=True)
    return [
        (history[0].value, [(one.share, *_band(one)) for one in history])
        for history in sorted(histories, key=lambda history: -sum(one.share for one in history))
    ]


def series_page(name: str, series: EstimateSeries) -> Report:
    points = series.points
    has_numbers = any(point.mean for point in points)
    subject = "Mean and quantiles" if has_numbers else "Shares"
    title = f"{subject} over time for {name}"
    if not points:
        return Report(title, Verdict("neutral", "There are no reports in this range"), [])
    days = [point.start.timestamp() / _DAY for point in points if point.start]
    lines = [
        plots.Series(
            label,
            days,
            [value for value, _, _ in history],
            style="line+points" if len(points) < 40 else "line",
            band=([low for _, low, _ in history], [high for _, _, high in history]),
        )
        for label, history in _histories(points)[:_PLOTTED_LINES]
    ]
    is_long = days[-1] - days[0] >= 3

    def label(day: float) -> str:
        time = datetime.fromtimestamp(round(day * _DAY), UTC)
        return time.strftime("%d %b" if is_long else "%d %b %H:%M")

    caption = "Bands are 95% intervals"
    if false_reports := points[0].false_reports:
        caption += f" that allow for {formats.count(false_reports, 'false report')} in each step"
    chart = plots.xy_chart(
        subject if has_numbers else "The largest shares",
        lines,
        x=Axis("Start of the window, UTC", label, whole=is_long),
        y=Axis("Value") if has_numbers else Axis("Share", share, low=0),
        caption=f"{caption}.",
    )
    reports = formats.count(sum(point.reports for point in points), "report")
    verdict = Verdict("neutral", f"{reports} in {formats.count(len(points), 'step')}")
    return Report(title, verdict, [Section(subject, [chart])], _period(points[0], points[-1]))


def _period(first: Estimates, last: Estimates) -> str:
    if not (first.start and last.end):
        return ""
    period = f"{first.start:%Y-%m-%d %H:%M} to {last.end:%Y-%m-%d %H:%M} UTC"
    if first.values_since == first.start:
        return period
    return f"{period}, of values taken from {first.values_since:%Y-%m-%d %H:%M} on"
