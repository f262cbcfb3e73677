"""The names of deleted datasets, which stay with their owners until the admin hands them on."""

from sqlalchemy import select

from veilstat.core.errors import Conflict, NotFound
from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat_server.auth.access import AdminDep, CuratorDep, closed_router, confirm_key
from veilstat_server.auth.access_log import AccessChange, record
from veilstat_server.auth.db import clients
from veilstat_server.datasets.catalog import find_dataset
from veilstat_server.datasets.creation import find_owner
from veilstat_server.datasets.db import datasets
from veilstat_server.http.dependencies import DatabaseDep
from veilstat_server.http.problems import documented
from veilstat_server.ledger.owners import name_owners, set_owner

router = closed_router("datasets")


class NewOwner(RequestBody):
    owner: Name
    """The curator who may use the name from now on."""


class ReservedName(ResponseBody):
    name: str
    owner: str | None
    """Null if that client has been deleted."""


class ReservedNames(ResponseBody):
    names: list[ReservedName]


@router.get("/reserved-names")
def list_reserved_names(caller: CuratorDep, database: DatabaseDep) -> ReservedNames:
    """The names of your deleted datasets. The admin sees everybody's."""
    with database.read() as connection:
        owners = name_owners(connection)
        in_use = set(connection.scalars(select(datasets.c.name)))
        client_names = {client.id: client.name for client in connection.execute(select(clients))}
    return ReservedNames(
        names=[
            ReservedName(name=name, owner=client_names.get(owners[name]))
            for name in sorted(owners.keys() - in_use)
            if caller.owns(owners[name])
        ]
    )


@router.put("/reserved-names/{name}", responses=documented(Conflict))
def hand_on_name(
    name: Name, body: NewOwner, admin: AdminDep, database: DatabaseDep
) -> ReservedName:
    """Give a deleted dataset's name to a curator, with its ledger and what was spent."""
    with database.write() as connection:
        confirm_key(connection, admin)
        if find_dataset(connection, name) is not None:
            raise Conflict(f"{name!r} is in use. Only a deleted dataset's name can be handed on.")
        if name not in name_owners(connection):
            raise NotFound(f"No dataset has had the name {name!r}, so any curator may use it.")
        owner = find_owner(connection, body.owner)
        set_owner(connection, name, owner.id)
        action, detail = AccessChange.HAND_ON_NAME, f"to {owner.name}"
        record(connection, actor=admin.name, action=action, dataset=name, detail=detail)
    return ReservedName(name=name, owner=owner.name)
