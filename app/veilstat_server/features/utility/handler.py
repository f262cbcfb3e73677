"""Compares two datasets in a worker."""

from veilstat.sdc.utility.comparison import Original
from veilstat.sdc.utility.report import utility_report
from veilstat.sdc.utility.schemas import Utility
from veilstat_server.features.utility.jobs import UtilityTask
from veilstat_server.jobs.kinds import JobContext


def run(task: UtilityTask, job: JobContext) -> Utility:
    request = task.request
    before, after = job.tables[task.original.version_id], job.tables[task.released.version_id]

    job.progress(0, "Reading the tables")
    wanted = {*(request.columns or ()), request.weight, request.released_weight}
    original, released = (
        table.read(
            [c.name for c in table.columns if request.columns is None or c.name in wanted],
        )
        for table in (before, after)
    )
    job.progress(0.15, "Matching their values")
    comparison = Original(
        original,
        columns=request.columns,
        categorical=request.categorical,
        identifiers=task.identifiers,
        weights=request.weight,
    ).compare(released, weights=request.released_weight, hierarchies=request.hierarchies)
    job.progress(0.35, "Measuring distances")
    utility = comparison.utility
    job.progress(0.85, "Drawing the report")
    subtitle = (
        f"{task.released.dataset_name} (version {after.version}) against its original, "
        f"{task.original.dataset_name} (version {before.version})"
    )
    utility_report(comparison, subtitle).write(job.file("report.html"))
    return utility
