from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from veilstat.dp.heatmaps.checks import schemas as checks
from veilstat.dp.heatmaps.checks.audit import audit_censoring
from veilstat.dp.heatmaps.checks.comparison import compare_groups
from veilstat.dp.heatmaps.checks.points import check_points
from veilstat.dp.heatmaps.checks.quality import score_methods
from veilstat.dp.heatmaps.checks.simulation import OwnerView
from veilstat.dp.heatmaps.release import release_heatmap
from veilstat.dp.heatmaps.schemas import HeatmapRequest, HeatmapResult
from veilstat.engines.duck import DuckSession
from veilstat_server.datasets.policies import load_policy
from veilstat_server.features.heatmaps import jobs
from veilstat_server.jobs.kinds import JobContext
from veilstat_server.releases.paid_jobs import paid_release


def heatmap(request: HeatmapRequest, job: JobContext) -> HeatmapResult:
    with paid_release(job) as release:
        return release_heatmap(release, request, job)


def check(task: jobs.MapCheckTask, job: JobContext) -> checks.CheckResult:
    with owner_view(task.policy_id, job) as view:
        return check_points(view, task.request)


def quality(task: jobs.MapQualityTask, job: JobContext) -> checks.QualityResult:
    with owner_view(task.policy_id, job) as view:
        return score_methods(view, task.request, task.cost, job)


def comparison(task: jobs.MapComparisonTask, job: JobContext) -> checks.ComparisonResult:
    with owner_view(task.policy_id, job) as view:
        return compare_groups(view, task.request, task.costs, job)


def audit(task: jobs.MapAuditTask, job: JobContext) -> checks.CensoringAuditResult:
    with owner_view(task.policy_id, job) as view:
        return audit_censoring(view, task.request, task.cost, job)


@contextmanager
def owner_view(policy_id: str, job: JobContext) -> Iterator[OwnerView]:
    with job.database.read() as connection:
        policy = load_policy(connection, policy_id)
    with job.table.open() as session:
        session.widen(job.table.columns, policy.columns)
        yield OwnerView(cast(DuckSession, session), policy)
