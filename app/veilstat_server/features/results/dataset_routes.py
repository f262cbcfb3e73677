"""Deleting a dataset, which begins with its stored answers."""

from veilstat.core.models import Name
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.deletion import drop_dataset
from veilstat_server.datasets.parts import changing_parts
from veilstat_server.datasets.schemas import Deleted
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.releases.deletion import shed_answers

router = closed_router("datasets")


@router.delete("/datasets/{name}")
def delete_dataset(
    name: Name, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> Deleted:
    """Delete the rows, the policy, the budgets and the stored answers. The ledger stays."""
    with database.read() as connection:
        dataset = owned_dataset(connection, caller, name)
    shed_answers(database, settings, dataset)  # so any refusal must come before this
    with changing_parts(database, settings) as (connection, parts):
        drop_dataset(connection, parts, caller, owned_dataset(connection, caller, name))
    return Deleted(name=name)
