"""Creates clients and looks after their keys."""

from sqlalchemy import Connection, insert, select, update

from veilstat.core.errors import Conflict, NotFound
from veilstat_server.auth.callers import Caller, Role
from veilstat_server.auth.db import clients
from veilstat_server.auth.keys import hash_key, new_key
from veilstat_server.db.schema import new_id, now

FIRST_ADMIN = "admin"
_FIRST_ADMINS_KEY = select(clients.c.key_hash).where(clients.c.name == FIRST_ADMIN)


def find_client(connection: Connection, name: str) -> Caller:
    row = connection.execute(select(clients).where(clients.c.name == name)).first()
    if row is None:
        raise NotFound(f"There is no client {name!r}. The admin creates clients.")
    return Caller(row.id, row.name, Role(row.role))


def create_client(connection: Connection, name: str, role: Role) -> str:
    """Returns the new client's key, which is not kept."""
    if name_is_taken(connection, name):
        raise Conflict(f"A client {name!r} exists. Rotate its key, or choose another name.")
    key = new_key()
    connection.execute(
        insert(clients).values(
            id=new_id(), name=name, role=role, key_hash=hash_key(key), created_at=now()
        )
    )
    return key


def set_key(connection: Connection, name: str, key: str | None) -> None:
    key_hash = key and hash_key(key)
    connection.execute(update(clients).where(clients.c.name == name).values(key_hash=key_hash))


def ensure_admin(connection: Connection, configured_key: str | None) -> str | None:
    """Makes sure that the first admin has a key. Returns it if it had to be made."""
    if not name_is_taken(connection, FIRST_ADMIN):
        create_client(connection, FIRST_ADMIN, Role.ADMIN)
    elif configured_key is None and connection.scalar(_FIRST_ADMINS_KEY):  # a restore revokes it
        return None
    key = configured_key or new_key()
    set_key(connection, FIRST_ADMIN, key)
    return None if configured_key else key


def name_is_taken(connection: Connection, name: str) -> bool:
    return connection.scalar(select(clients.c.id).where(clients.c.name == name)) is not None
