"""The paid job. Past `release_maps`, nothing here has seen an exact value."""

import math

from veilstat.dp.heatmaps.mechanism import NoisyMaps, release_maps
from veilstat.dp.heatmaps.output.atlas import Atlas
from veilstat.dp.heatmaps.output.files import write_files
from veilstat.dp.heatmaps.output.report import report
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import FrameSummary, HeatmapRequest, HeatmapResult
from veilstat.engines.points import PointScan
from veilstat_server.jobs.kinds import JobContext
from veilstat_server.releases.paid_jobs import paid_release


def run(request: HeatmapRequest, job: JobContext) -> HeatmapResult:
    with paid_release(job) as release:
        plan = plan_map(request, release.policy)
        points = PointScan(release.session, release.policy, plan.binning)
        maps = release_maps(points, plan.recipe, release.meter)

    frames = plan.binning.frames
    decimals = 5 - min(math.floor(math.log10(maps.cap)), 0)
    values = maps.values.round(decimals) + 0.0
    totals = values.sum(axis=(1, 2)).round(decimals)
    result = HeatmapResult(
        measure=request.measure,
        legend=plan.legend,
        method=request.method,
        mechanism=request.mechanism,
        frames=[
            FrameSummary(frame=index, label=label, start=start, end=end, total=totals[index])
            for index, (label, (start, end)) in enumerate(
                zip(frames.labels, frames.spans, strict=True)
            )
        ],
        total=totals.sum().round(decimals),
        max_per_unit=maps.cap,
        cell_deviation=maps.cell_deviation,
        withheld_cells=int(plan.withheld.sum()),
        notes=_notes(maps),
        version=release.version,
        charged=release.charged,
    )
    atlas = Atlas(values, plan.binning.tiling, frames, plan.withheld, plan.legend)
    write_files(atlas, lambda canvas: report(canvas, result), job)
    return result


def _notes(maps: NoisyMaps) -> list[str]:
    if not maps.is_mostly_noise:
        return []
    return [
        "The total is within the noise, so these maps may show nobody. Check the box, the period "
        "and the filter, and that latitude and longitude are not swapped; or spend more epsilon."
    ]
