from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, delete, select

from veilstat.core.errors import Conflict
from veilstat.core.models import Name
from veilstat_server.auth import db, people, registry
from veilstat_server.auth.access import (
    AdminDep,
    Caller,
    CallerDep,
    Role,
    closed_router,
    confirm_key,
)
from veilstat_server.auth.access_log import AccessChange, record
from veilstat_server.auth.keys import new_key
from veilstat_server.auth.schemas import (
    ClientList,
    ClientSummary,
    ClientWithKey,
    Identity,
    NewClient,
    RoleChange,
)
from veilstat_server.db.database import Database
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented

router = closed_router("clients")


@router.post("/clients", status_code=201, responses=documented(Conflict))
def create_client(body: NewClient, admin: AdminDep, database: DatabaseDep) -> ClientWithKey:
    """Create a client and its key."""
    with _changing_clients(database, admin) as connection:
        key = registry.create_client(connection, body.name, body.role)
        detail = f"{body.name} ({body.role})"
        record(connection, actor=admin.name, action="create_client", detail=detail)
    return ClientWithKey(name=body.name, role=body.role, key=key)


@router.get("/clients")
def list_clients(_admin: AdminDep, database: DatabaseDep) -> ClientList:
    """List all clients."""
    with database.read() as connection:
        return _client_list(connection)


@router.get("/me")
async def get_identity(caller: CallerDep) -> Identity:
    """Whose key or token this is."""
    return Identity(name=caller.name, role=caller.role)


@router.post("/clients/{name}/key", responses=documented(Conflict))
def rotate_key(
    name: Name, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> ClientWithKey:
    """Replace a key; the old one stops working at once. A client may rotate its own."""
    if name != caller.name:
        caller.require(Role.ADMIN)
    if name == registry.FIRST_ADMIN and settings.admin_key is not None:
        raise Conflict("This key comes from VEILSTAT_ADMIN_KEY. Change it there and restart.")
    key = new_key()
    with _changing_clients(database, caller) as connection:
        client = registry.find_client(connection, name)
        if people.is_person(connection, client):  # a key would outlast the provider's account
            raise Conflict(f"{name!r} signs on, and cannot hold a key. The admin can enable it.")
        registry.set_key(connection, name, key)
        record(
            connection, actor=caller.name, action=AccessChange.ROTATE_KEY, subject=name, detail=name
        )
    return ClientWithKey(name=name, role=client.role, key=key)


@router.delete("/clients/{name}/key", responses=documented(Conflict))
def revoke_key(name: Name, admin: AdminDep, database: DatabaseDep) -> Identity:
    """Shut a client out, keeping its datasets and budgets. Rotating the key lets it back in.

    A client that signs on is disabled: its tokens are refused until it is enabled.
    """
    _protect_first_admin(name)
    with _changing_clients(database, admin) as connection:
        client = registry.find_client(connection, name)
        registry.set_key(connection, name, None)
        record(
            connection, actor=admin.name, action=AccessChange.REVOKE_KEY, subject=name, detail=name
        )
    return Identity(name=name, role=client.role)


@router.delete("/clients/{name}", responses=documented(Conflict))
def delete_client(name: Name, admin: AdminDep, database: DatabaseDep) -> Identity:
    """Delete a client and its budgets. What it owned passes to the admin; spent stays spent."""
    _protect_first_admin(name)
    with _changing_clients(database, admin) as connection:
        client = registry.find_client(connection, name)
        if people.is_person(connection, client):
            raise Conflict(f"{name!r} signs on, and would come back as new. Revoke it instead.")
        connection.execute(delete(db.clients).filter_by(id=client.id))
        record(connection, actor=admin.name, action="delete_client", detail=name)
    return Identity(name=name, role=client.role)


@router.put("/clients/{name}/role", responses=documented(Conflict))
def set_role(name: Name, body: RoleChange, admin: AdminDep, database: DatabaseDep) -> Identity:
    """Give a role to a client that signs on. It holds at once, whatever the groups say."""
    with _changing_clients(database, admin) as connection:
        people.assign_role(connection, registry.find_client(connection, name), body.role)
        detail = f"{name} ({body.role or 'from groups'})"
        record(
            connection, actor=admin.name, action=AccessChange.SET_ROLE, subject=name, detail=detail
        )
    return Identity(name=name, role=body.role or Role.NONE)


@router.post("/clients/{name}/enable", responses=documented(Conflict))
def enable_client(name: Name, admin: AdminDep, database: DatabaseDep) -> Identity:
    """Let a client that signs on back in, after a revocation or a restore."""
    with _changing_clients(database, admin) as connection:
        client, action = registry.find_client(connection, name), AccessChange.ENABLE_CLIENT
        people.enable(connection, client)
        record(connection, actor=admin.name, action=action, subject=name, detail=name)
    return Identity(name=name, role=client.role)


@router.delete("/sign-on/hold")
def admit_newcomers(admin: AdminDep, database: DatabaseDep) -> ClientList:
    """After a restore, let in those who sign on for the first time. The disabled stay so."""
    with _changing_clients(database, admin) as connection:
        people.admit_newcomers(connection)
        record(connection, actor=admin.name, action="admit_newcomers")
        return _client_list(connection)


def _client_list(connection: Connection) -> ClientList:
    everybody = select(db.clients, db.people).outerjoin(db.people).order_by(db.clients.c.name)
    rows = connection.execute(everybody).mappings().all()
    return ClientList(
        clients=[ClientSummary(**row, revoked=not row["key_hash"]) for row in rows],
        admits_newcomers=people.admits_newcomers(connection),
    )


@contextmanager
def _changing_clients(database: Database, caller: Caller) -> Iterator[Connection]:
    """Checks the key again, so that a stolen one cannot escape revocation by rotating itself."""
    with database.write() as connection:
        confirm_key(connection, caller)
        yield connection


def _protect_first_admin(name: str) -> None:
    if name == registry.FIRST_ADMIN:
        raise Conflict("The first admin cannot be shut out. Rotate its key instead.")
