"""Deleting a dataset, which begins with its stored answers."""

from veilstat.core.errors import Conflict
from veilstat.core.models import Name
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.deletion import drop_dataset
from veilstat_server.datasets.linking import check_deletion
from veilstat_server.datasets.parts import changing_parts
from veilstat_server.datasets.schemas import Deleted
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.releases.deletion import shed_answers

router = closed_router("datasets")


@router.delete("/datasets/{name}", responses=documented(Conflict))
def delete_dataset(
    name: Name, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> Deleted:
    """Delete the rows, the policy, the budgets and the stored answers. The ledger stays."""
    with database.read() as connection:
        dataset = owned_dataset(connection, caller, name)
        check_deletion(connection, name)
    shed_answers(database, settings, dataset)  # so any refusal must come before this
    with changing_parts(database, settings) as (connection, parts):
        dataset = owned_dataset(connection, caller, name)
        check_deletion(connection, name)
        drop_dataset(connection, parts, caller, dataset)
    return Deleted(name=name)
