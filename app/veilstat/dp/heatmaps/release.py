"""A release of heat maps. Only `release_maps` sees exact values."""

import math

import numpy as np

from veilstat.core.output import Output
from veilstat.dp.heatmaps.mechanism import NoisyMaps, release_maps
from veilstat.dp.heatmaps.output.canvas import Atlas
from veilstat.dp.heatmaps.output.files import write_files
from veilstat.dp.heatmaps.output.report import report
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import FrameSummary, HeatmapRequest, HeatmapResult
from veilstat.dp.release import Release
from veilstat.engines.points import PointScan


def release_heatmap(release: Release, request: HeatmapRequest, output: Output) -> HeatmapResult:
    plan = plan_map(request, release.policy)
    points = PointScan(release.session, release.policy, plan.binning)
    maps = release_maps(points, plan.design, release.meter)

    frames = plan.binning.frames
    decimals = 5 - min(math.floor(math.log10(maps.cap)), 0)
    values = maps.values.round(decimals) + 0.0
    totals = values.sum(axis=(1, 2)).round(decimals)
    low, high = np.round(maps.interval or (0, 0), decimals)
    is_open = math.isinf(high)
    legend = f"At least. {plan.legend}" if is_open else plan.legend
    result = HeatmapResult(
        measure=request.measure,
        legend=legend,
        method=request.method,
        mechanism=request.mechanism,
        frames=[
            FrameSummary(
                frame=i, label=label, start=start, end=end, total=None if is_open else totals[i]
            )
            for i, (label, (start, end)) in enumerate(zip(frames.labels, frames.spans, strict=True))
        ],
        total=None if is_open else totals.sum().round(decimals),
        total_interval=maps.interval and (low, None if is_open else high),
        max_per_unit=maps.cap,
        cell_deviation=maps.cell_deviation,
        withheld_cells=int(plan.withheld.sum()),
        notes=_notes(maps, is_open=is_open),
        version=release.version,
        charged=release.charged,
    )
    atlas = Atlas(values, plan.binning.tiling, frames, plan.withheld, legend, is_open)
    write_files(atlas, lambda canvas: report(canvas, result), output)
    return result


def _notes(maps: NoisyMaps, *, is_open: bool) -> list[str]:
    notes = []
    if maps.is_mostly_noise:
        notes.append(
            "The total is within the noise, so these maps may show nobody. Check the box, the "
            "period and the filter, and that latitude and longitude are not swapped; or spend more "
            "epsilon."
        )
    if is_open:
        notes.append(
            "The noise hides how much the busiest people add, so the maps show only lower bounds. "
            "Give max_per_unit, or spend more epsilon."
        )
    return notes
