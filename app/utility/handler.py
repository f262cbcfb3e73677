"""Compares two datasets in a worker."""

from app.datasets.catalog import version_by_id
from app.datasets.storage import load_rows
from app.jobs.kinds import JobContext
from app.utility.comparison import Original
from app.utility.jobs import UtilityTask
from app.utility.report import utility_report
from app.utility.schemas import Utility


def run(task: UtilityTask, job: JobContext) -> Utility:
    request = task.request
    with job.database.read() as connection:
        before = version_by_id(connection, task.original.version_id)
        after = version_by_id(connection, task.released.version_id)

    job.progress(0, "Reading the tables")
    wanted = {*(request.columns or ()), request.weight, request.released_weight}
    original, released = (
        load_rows(
            job.settings,
            version,
            [c.name for c in version.columns if request.columns is None or c.name in wanted],
        )
        for version in (before, after)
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
        f"{task.released.dataset_name} (version {after.number}) against its original, "
        f"{task.original.dataset_name} (version {before.number})"
    )
    utility_report(comparison, subtitle).write(job.file("report.html"))
    return utility
