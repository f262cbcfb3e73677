"""A release of synthetic tracks. Only `measure_trips` sees exact values."""

import math

import numpy as np

from veilstat.core.output import Output
from veilstat.core.reports.safe_csv import write_csv
from veilstat.dp.release import Release
from veilstat.dp.trajectories import files
from veilstat.dp.trajectories.counts import count_flows, count_trips
from veilstat.dp.trajectories.generation import generate
from veilstat.dp.trajectories.measurement import Model, measure_trips
from veilstat.dp.trajectories.plans import plan_tracks
from veilstat.dp.trajectories.reports import release_report
from veilstat.dp.trajectories.schemas import TracksRequest, TracksResult

_USUAL_MOST_TRACKS = 20_000


def release_tracks(release: Release, request: TracksRequest, output: Output) -> TracksResult:
    plan = plan_tracks(request, release.policy)
    model = measure_trips(plan.masked_trips(release.session, release.policy), plan, release.meter)

    real, flows = count_trips(model), count_flows(model)
    estimated, is_open = round(real.estimates[0]), math.isinf(real.highs[0])
    count = request.tracks or min(max(estimated, 1), _USUAL_MOST_TRACKS)
    trips, sites = generate(model, count, plan.binning.frames, np.random.default_rng())
    result = TracksResult(
        generator=request.generator,
        mechanism=request.mechanism,
        tracks=len(trips),
        points=len(sites),
        estimated_trips=None if is_open else estimated,
        trips_interval=(math.floor(real.lows[0]), None if is_open else math.ceil(real.highs[0])),
        max_trips=model.cap,
        places=len(model.places),
        zones=len(model.zones),
        order=len(model.ngrams.levels),
        flow_deviation=flows.standard_deviation,
        notes=_notes(request, model, len(trips)),
        version=release.version,
        charged=release.charged,
    )
    # Anchors come back as they were given.
    points = files.points_table(trips, plan.box, decimals=9 if request.anchors else 7)
    write_csv(points, output.file("tracks.csv"))
    files.write_geojson(points, trips, output.file("tracks.geojson"))
    files.write_gpx(points, trips, output.file("tracks.gpx"))
    files.write_flows(model, flows, trips, sites, output.file("flows.csv"))
    files.write_zones(model, plan.box, output.file("zones.csv"))
    output.file("request.json").write_text(request.model_dump_json(), encoding="utf-8")
    release_report(result, trips, plan).write(output.file("report.html"))
    return result


def _notes(request: TracksRequest, model: Model, tracks: int) -> list[str]:
    notes = []
    if model.is_mostly_noise:
        notes.append(
            "The number of trips is within the noise, so these tracks may show nobody. Check the "
            "box, the period, the filter and max_gap_seconds, and that latitude and longitude are "
            "not swapped; or spend more epsilon."
        )
    if model.sizes and not model.sizes.is_bounded:
        notes.append(
            "The noise hides how many trips the busiest people make, so the real counts have only "
            "lower bounds. Give max_trips, or spend more epsilon."
        )
    if not tracks:
        notes.append("No way joins the origins to the destinations. Check anchors and edges.")
    if not (request.time.start and request.time.end):
        notes.append(
            "The data's dates are not public, so all tracks start on one nominal day. Give "
            "time.start and time.end to spread them over a period."
        )
    return notes
