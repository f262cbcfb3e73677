"""Which rows a map uses, and what looks wrong with the others."""

from dataclasses import replace

from veilstat.core.reports.formats import count
from veilstat.dp.heatmaps.checks.schemas import CheckJob, CheckResult
from veilstat.dp.heatmaps.plans import MapPlan, plan_map
from veilstat.engines.point_counts import PointCounts, count_points
from veilstat_server.features.heatmaps.rehearsal import Stage, staged
from veilstat_server.jobs.kinds import JobContext


def run(pinned: CheckJob, job: JobContext) -> CheckResult:
    with staged(pinned, job) as stage:
        return check_points(stage, plan_map(pinned.request, stage.policy))


def check_points(stage: Stage, plan: MapPlan) -> CheckResult:
    counts = count_points(stage.session, stage.policy, plan.binning)
    if stage.policy.rules.censor:
        everything = count_points(stage.session, stage.uncensored, plan.binning)
        censored = everything.censored + everything.used - counts.used
        counts = replace(everything, censored=censored, used=counts.used)
    return CheckResult(**vars(counts), warnings=_warnings(counts))


def _warnings(counts: PointCounts) -> list[str]:
    faults = {
        "Inside the box only with latitude and longitude swapped": counts.inside_if_swapped,
        "At (0, 0), which stands for no fix": counts.no_fix,
        "Without coordinates": counts.no_coordinates,
        "With coordinates that are not degrees on the globe": counts.off_the_globe,
        "Without a time": counts.no_time,
    }
    warnings = [
        f"{fault}: {count(rows, 'row')} left out." for fault, rows in faults.items() if rows
    ]
    return warnings if counts.used else [*warnings, "No row is left for the map."]
