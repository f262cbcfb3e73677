"""Which rows a map uses, and what looks wrong with the others."""

from dataclasses import replace

from veilstat.core.reports.formats import count
from veilstat.dp.heatmaps.checks.schemas import CheckResult
from veilstat.dp.heatmaps.checks.simulation import OwnerView
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.engines.point_counts import PointCounts, count_points


def check_points(view: OwnerView, request: HeatmapRequest) -> CheckResult:
    plan = plan_map(request, view.policy)
    counts = count_points(view.session, view.policy, plan.binning)
    if view.policy.rules.censor:
        everything = count_points(view.session, view.uncensored, plan.binning)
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
