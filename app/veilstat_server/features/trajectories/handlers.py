from veilstat.dp.trajectories.quality import score_tracks
from veilstat.dp.trajectories.release import release_tracks
from veilstat.dp.trajectories.schemas import TracksQualityResult, TracksRequest, TracksResult
from veilstat_server.features.heatmaps.handlers import owner_view
from veilstat_server.features.trajectories.jobs import TracksQualityTask
from veilstat_server.jobs.folders import JobFolders
from veilstat_server.jobs.kinds import JobContext
from veilstat_server.releases.paid_jobs import paid_release


def tracks(request: TracksRequest, job: JobContext) -> TracksResult:
    with paid_release(job) as release:
        return release_tracks(release, request, job)


def quality(task: TracksQualityTask, job: JobContext) -> TracksQualityResult:
    folder = JobFolders(job.settings).results / task.job_id
    with owner_view(task.policy_id, job) as view:
        return score_tracks(view.session, view.policy, folder, job)
