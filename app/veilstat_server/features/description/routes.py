"""A dataset's description. It is proposed from the rows, so it is for the owner alone."""

from veilstat.core.description import Description, StatedDescription
from veilstat.core.models import Name
from veilstat.core.validation import validated
from veilstat.engines.abilities import Ability
from veilstat.sdc.description.proposal import describe
from veilstat_server.auth.access import closed_router
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.descriptions import keep_statements, known_columns
from veilstat_server.datasets.routes import VersionNumber
from veilstat_server.features.pinning import pin_owned, read_now
from veilstat_server.jobs.answers import JobsDep

router = closed_router("datasets")


@router.get("/datasets/{name}/description")
def get_description(name: Name, jobs: JobsDep, version: VersionNumber | None = None) -> Description:
    """Each column's role, scale and labels: as you stated them, or else as they are proposed."""
    pinned = pin_owned(jobs, name, version)
    names = [column.name for column in pinned.version.columns]
    unit = pinned.privacy_unit if pinned.privacy_unit in names else None
    return describe(read_now(jobs, pinned, "read_description"), unit)


@router.patch("/datasets/{name}/description")
def correct_description(name: Name, body: StatedDescription, jobs: JobsDep) -> Description:
    """State what some columns are. Other statements stay, and null withdraws one."""
    with jobs.database.write() as connection:
        dataset = owned_dataset(connection, jobs.caller, name)
        latest = dataset.latest
        latest.engine.require(Ability.READ_ROWS, "Name its columns in each request.")
        body.check(latest.columns)
        before = known_columns(connection, latest.id).stated.model_dump()["columns"]
        stated = {
            column.name: before[column.name] for column in latest.columns if column.name in before
        }
        for column, change in body.columns.items():
            stated[column] = stated.get(column, {}) | change.model_dump(exclude_unset=True)
        keep_statements(connection, dataset.id, validated(StatedDescription, {"columns": stated}))
        record(connection, actor=jobs.caller.name, action="set_description", dataset=name)
    return get_description(name, jobs)
