"""Which rows a map uses, and what looks wrong with the others."""

from veilstat.core.reports.formats import count
from veilstat.dp.heatmaps.checks.schemas import CheckResult
from veilstat.dp.heatmaps.checks.simulation import OwnerView
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.engines.point_counts import count_points

_FAULTS = {
    "inside_if_swapped": "Inside the box only with latitude and longitude swapped",
    "no_fix": "At (0, 0), which stands for no fix",
    "no_coordinates": "Without coordinates",
    "off_the_globe": "With coordinates that are not degrees on the globe",
    "no_time": "Without a time",
}


def check_points(view: OwnerView, request: HeatmapRequest) -> CheckResult:
    binning = plan_map(request, view.policy).binning
    rows = count_points(view.session, view.policy, binning)
    if view.policy.rules.censor:
        used, rows = rows["used"], count_points(view.session, view.uncensored, binning)
        rows["censored"] += rows["used"] - used
        rows["used"] = used
    warnings = [
        f"{fault}: {count(rows[name], 'row')} left out."
        for name, fault in _FAULTS.items()
        if rows[name]
    ]
    if not rows["used"]:
        warnings.append("No row is left for the map.")
    counts = {name: rows[name] for name in CheckResult.model_fields}
    return CheckResult.model_validate(counts | {"warnings": warnings})
