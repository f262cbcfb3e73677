"""The owner's exact comparison. It is a job of its own, so that a release holds nothing exact."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from veilstat.core.errors import InvalidRequest
from veilstat.core.output import Output
from veilstat.core.spatial.boxes import Box
from veilstat.dp.trajectories import scores
from veilstat.dp.trajectories.plans import plan_tracks
from veilstat.dp.trajectories.reports import quality_report
from veilstat.dp.trajectories.schemas import TracksQualityResult, TracksRequest
from veilstat.dp.trajectories.trips import Trips, changes, to_plane
from veilstat.engines.session import Session
from veilstat.privacy.policy import Policy


def score_tracks(
    session: Session, policy: Policy, folder: Path, output: Output
) -> TracksQualityResult:
    """Compares the release whose files are in `folder` with the real trips."""
    if not (folder / "request.json").is_file():
        raise InvalidRequest("That job's files have been deleted.", field="job")
    request = TracksRequest.model_validate_json((folder / "request.json").read_bytes())
    output.progress(0.1, "Cutting the real tracks into trips")
    plan = plan_tracks(request, policy)
    real = plan.real_trips(session, policy)
    if not len(real):
        raise InvalidRequest(
            "There are no real trips: nobody has two points in the box and the period within "
            "max_gap_seconds. The check of a heat map says why rows are left out."
        )

    output.progress(0.7, "Comparing")
    synthetic, bands = read_tracks(folder / "tracks.csv", plan.box), scores.bands_for(real)
    profiles = scores.profile(real, plan.box, bands), scores.profile(synthetic, plan.box, bands)
    result = TracksQualityResult(
        real_trips=len(real),
        synthetic_trips=len(synthetic),
        divergences=scores.divergences(*profiles),
        frequent_paths_kept=scores.paths_kept(*profiles),
    )
    quality_report(result, *profiles, bands, plan.box).write(output.file("report.html"))
    return result


def read_tracks(path: Path, box: Box) -> Trips:
    types = {"track": pa.int64(), "longitude": pa.float64(), "latitude": pa.float64()}
    options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
    table = pyarrow.csv.read_csv(path, convert_options=options)
    tracks, longitudes, latitudes = map(np.asarray, table.columns)
    positions = to_plane(box, box.wrapped(longitudes), latitudes)
    return Trips(changes(tracks), tracks, positions, np.zeros_like(tracks))
