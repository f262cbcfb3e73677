"""The page of a release."""

from veilstat.core.reports.formats import count, number
from veilstat.core.reports.plots import Axis, Series, bar_chart, xy_chart
from veilstat.core.reports.report import Bullets, Report, Section, Verdict
from veilstat.dp.heatmaps.output.canvas import Canvas
from veilstat.dp.heatmaps.output.viewer import viewer
from veilstat.dp.heatmaps.schemas import HeatmapResult

_MOST_BARS = 31


def report(canvas: Canvas, result: HeatmapResult) -> Report:
    atlas, charged = canvas.atlas, result.charged
    privacy = f"epsilon {charged.epsilon:g}" + f", delta {charged.delta:g}" * bool(charged.delta)
    verdict = Verdict("neutral", f"Differentially private over all frames together, at {privacy}")
    if result.notes:
        verdict = Verdict(
            "caution",
            "Only lower bounds" if atlas.is_lower_bound else "Mostly noise",
            " ".join(result.notes),
        )
    sections = [Section("Map", [viewer(canvas)])]
    if len(result.frames) > 1:
        sections.append(_totals(canvas, result))
    sections.append(Section("How to read it", [Bullets(_explanations(result, privacy))]))

    box = atlas.tiling.box
    extent = f"{number(box.width_metres / 1000)} by {number(box.height_metres / 1000)} km"
    subtitle = f"{count(int(atlas.tiling.present.sum()), 'cell')} over {extent}"
    if len(result.frames) > 1:
        subtitle += f", {count(len(result.frames), 'frame')} in the time zone {atlas.frames.zone}"
    return Report("Heat map", verdict, sections, subtitle)


def _totals(canvas: Canvas, result: HeatmapResult) -> Section:
    title = "Total of each frame" + ", at least" * canvas.atlas.is_lower_bound
    totals = canvas.atlas.by_cell.sum(axis=1).tolist()
    if len(totals) <= _MOST_BARS:
        plot = bar_chart(title, [frame.label for frame in result.frames], {"Total": totals})
    else:
        series = Series("Total", list(range(len(totals))), totals)
        plot = xy_chart(title, [series], x=Axis("Frame", whole=True), y=Axis("Total"))
    return Section("Over time", [plot])


def _explanations(result: HeatmapResult, privacy: str) -> list[str]:
    lines = {
        "presence": [
            "Each person has a weight of 1, spread evenly over their points in the box and the "
            f"period. The values sum to about {count(result.total or 0, 'person', 'people')}."
        ],
        "people": ["A person counts once in each cell and frame that they were in."],
        "time": ["A point lasts until the person's next one, up to a limit."],
    }[result.measure]
    cap = count(result.max_per_unit, "hour" if result.measure == "time" else "cell")
    if result.total is not None and result.total_interval:
        low, high = map(number, result.total_interval)
        lines.append(
            f"The values estimate all that everybody adds: {number(result.total)}, with a 95% "
            f"interval from {low} to {high}. Where a person's part beyond {cap} lies is known "
            "only roughly."
        )
    elif result.measure != "presence":
        lines.append(f"Someone with more than {cap} in all is scaled down to that.")
    noise = f"{result.mechanism.title()} noise at {privacy} hides any one person's whole track."
    if result.cell_deviation is None:
        lines.append(
            f"{noise} The maps were then denoised, so faint cells borrow from their surroundings "
            "in space and time: trust their pattern, and not a single one of them."
        )
    else:
        lines.append(
            f"{noise} Its standard deviation is {number(result.cell_deviation)} in every cell. "
            "Negative values are drawn as empty, and kept in the files so that sums are unbiased."
        )
    lines.append("Colours are on one logarithmic scale for all frames. North is up.")
    if result.withheld_cells:
        lines.append(
            "Points in censored areas were dropped before anything was computed, and every cell "
            f"that touches one is withheld ({result.withheld_cells:,} in all)."
        )
    return lines
