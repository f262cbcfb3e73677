"""The route that compares a released dataset with its original."""

from fastapi import Response

from veilstat.core.columns import find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import Name
from veilstat.sdc.utility.schemas import UtilityRequest
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.catalog import Dataset, owned_dataset
from veilstat_server.datasets.policies import load_policy
from veilstat_server.features.utility.jobs import UTILITY, UtilityTask
from veilstat_server.http.dependencies import DatabaseDep
from veilstat_server.jobs.answers import JobsDep, job_route

router = closed_router("utility")


@router.post("/datasets/{name}/utility", **job_route(UTILITY))
def measure_utility(
    name: Name, body: UtilityRequest, caller: CallerDep, database: DatabaseDep, jobs: JobsDep
) -> Response:
    """Measure how far a released dataset is from this one, with `report.html`."""
    with database.read() as connection:
        original = owned_dataset(connection, caller, name)
        released = owned_dataset(connection, caller, body.released)
        unit = load_policy(connection, original.policy_id).unit if original.policy_id else None
    _check_columns(body, original, released)
    if body.released_weight is None and body.weight in _names(released):
        body = body.model_copy(update={"released_weight": body.weight})
    task = UtilityTask(
        original=original.source(),
        released=released.source(),
        request=body,
        identifiers=[unit.name] if unit and body.columns is None else [],
    )
    return jobs.submit(UTILITY, task, sources=[task.original, task.released])


def _check_columns(body: UtilityRequest, original: Dataset, released: Dataset) -> None:
    named = {
        "columns": body.columns or [],
        "categorical": body.categorical,
        "hierarchies": list(body.hierarchies),
        "weight": [] if body.weight is None else [body.weight],
    }
    for field, names in named.items():
        for name in names:
            find_column(original.latest.columns, name, field=field)
    if body.released_weight is not None:
        find_column(released.latest.columns, body.released_weight, field="released_weight")
    if _names(released).isdisjoint(body.columns or _names(original)):
        raise InvalidRequest(
            f"{released.name!r} has none of the columns to compare. They are matched by name.",
            field="released",
        )


def _names(dataset: Dataset) -> set[str]:
    return {column.name for column in dataset.latest.columns}
