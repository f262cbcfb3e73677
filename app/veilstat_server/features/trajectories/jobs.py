from pydantic import BaseModel

from veilstat.dp.trajectories.schemas import TracksQualityResult, TracksRequest, TracksResult
from veilstat_server.jobs.kinds import JobKind

_HANDLERS = "veilstat_server.features.trajectories.handlers"


class TracksQualityTask(BaseModel):
    policy_id: str
    job_id: str


TRACKS = JobKind("tracks", TracksRequest, TracksResult, f"{_HANDLERS}:tracks", paid=True)
QUALITY = JobKind("tracks_quality", TracksQualityTask, TracksQualityResult, f"{_HANDLERS}:quality")
KINDS = (TRACKS, QUALITY)
