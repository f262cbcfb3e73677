"""The paid job. Past `release_maps`, nothing here has seen an exact value."""

import math
from concurrent.futures import ThreadPoolExecutor

from app.engines.points import PointScan
from app.geo.mechanism import NoisyMaps, release_maps
from app.geo.output import tables
from app.geo.output.atlas import Atlas
from app.geo.output.canvas import Canvas
from app.geo.output.pictures import pictures
from app.geo.output.report import report
from app.geo.plans import plan_map
from app.geo.schemas import FrameSummary, HeatmapRequest, HeatmapResult
from app.jobs.kinds import JobContext
from app.releases.paid_jobs import paid_release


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
    _write_files(
        Atlas(values, plan.binning.tiling, frames, plan.withheld, plan.legend), result, job
    )
    return result


def _notes(maps: NoisyMaps) -> list[str]:
    if not maps.is_mostly_noise:
        return []
    return [
        "The total is within the noise, so these maps may show nobody. Check the box, the period "
        "and the filter, and that latitude and longitude are not swapped; or spend more epsilon."
    ]


def _write_files(atlas: Atlas, result: HeatmapResult, job: JobContext) -> None:
    writers = {"cells.csv": tables.write_cells, "map.geojson": tables.write_map}
    if atlas.frames.cuts:
        writers["timeline.csv"] = tables.write_timeline
    if atlas.withheld.any():
        writers["withheld.geojson"] = tables.write_withheld
    # Arrow and zlib both work outside the interpreter's lock.
    with ThreadPoolExecutor(1) as background:
        written = [
            background.submit(write, atlas, job.file(name)) for name, write in writers.items()
        ]
        canvas = Canvas(atlas)
        for index, picture in enumerate(pictures(canvas)):
            picture.save(job.file(f"{atlas.frame_name(index)}.png"), compress_level=1)
        report(canvas, result).write(job.file("report.html"))
    for table in written:
        table.result()
