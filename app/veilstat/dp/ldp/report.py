"""Estimates as a page with plots."""

from datetime import UTC, datetime

from veilstat.core.reports import formats, plots
from veilstat.core.reports.plots import Axis, share
from veilstat.core.reports.report import Block, KeyFigure, Note, Report, Section, Table, Verdict
from veilstat.dp.ldp.schemas import Estimates, EstimateSeries

_PLOTTED_VALUES = 25
_PLOTTED_LINES = 6
_LISTED_VALUES = 1000
_DAY = 86_400


def estimates_page(name: str, result: Estimates) -> Report:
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
        (one.value, *map(formats.percent, (one.share, one.low, one.high)), one.detected)
        for one in ranked[:_LISTED_VALUES]
    ]
    table = Table(("Value", "Share", "Low", "High", "Detected"), rows)
    figures = [KeyFigure(formats.number(result.reports), "reports")]
    if result.unexplained:
        figures.append(KeyFigure(formats.percent(result.unexplained.share), "hold other values"))
    verdict = Verdict(
        "neutral",
        f"{detected:,} of {formats.count(len(ranked), 'value')} stand out from the noise",
        "On average, at most one detection in twenty is false.",
    )
    sections = [Section("Shares", blocks), Section("Values, largest first", [table])]
    return Report(f"Estimates for {name}", verdict, sections, _period(result, result), figures)


def series_page(name: str, series: EstimateSeries) -> Report:
    title, points = f"Shares over time for {name}", series.points
    if not points:
        return Report(title, Verdict("neutral", "There are no reports in this range"), [])
    days = [point.start.timestamp() / _DAY for point in points if point.start]
    histories = zip(*(point.estimates for point in points), strict=True)
    top = sorted(histories, key=lambda history: -sum(one.share for one in history))[:_PLOTTED_LINES]
    lines = [
        plots.Series(
            history[0].value,
            days,
            [one.share for one in history],
            style="line+points" if len(points) < 40 else "line",
            band=([one.low for one in history], [one.high for one in history]),
        )
        for history in top
    ]
    is_long = days[-1] - days[0] >= 3

    def label(day: float) -> str:
        time = datetime.fromtimestamp(round(day * _DAY), UTC)
        return time.strftime("%d %b" if is_long else "%d %b %H:%M")

    chart = plots.xy_chart(
        "The largest shares",
        lines,
        x=Axis("Start of the window, UTC", label, whole=is_long),
        y=Axis("Share", share, low=0),
        caption="Bands are 95% intervals.",
    )
    reports = formats.count(sum(point.reports for point in points), "report")
    verdict = Verdict("neutral", f"{reports} in {formats.count(len(points), 'step')}")
    return Report(title, verdict, [Section("Shares", [chart])], _period(points[0], points[-1]))


def _period(first: Estimates, last: Estimates) -> str:
    if not (first.start and last.end):
        return ""
    return f"{first.start:%Y-%m-%d %H:%M} to {last.end:%Y-%m-%d %H:%M} UTC"
