"""The clients of those who sign on: one for each issuer and subject, which is never deleted."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from veilstat.core.errors import Conflict, Unauthorized
from veilstat_server.auth.access_log import record
from veilstat_server.auth.callers import Caller, Role
from veilstat_server.auth.db import clients, newcomer_hold, people
from veilstat_server.auth.keys import stand_in_hash
from veilstat_server.auth.registry import name_is_taken
from veilstat_server.db.database import Database
from veilstat_server.db.schema import new_id, now

WITH_CLIENTS = select(clients, *people.c["issuer", "subject", "assigned_role"]).join(people)
_BY_SUBJECT = WITH_CLIENTS.where(
    people.c.issuer == bindparam("issuer"), people.c.subject == bindparam("subject")
)
_STEM_LETTERS, _DIGEST_LETTERS = 30, 8


@dataclass(frozen=True)
class Claims:
    """What a token that has passed its checks says of its holder."""

    issuer: str
    subject: str
    username: str
    role: Role
    """That which the configured groups give."""


def sign_on(database: Database, claims: Claims) -> Caller:
    """Writes only for a newcomer, or for a person whose groups now give another role."""
    with database.read() as connection:
        person = find_person(connection, claims.issuer, claims.subject)
    if person is None or (person.key_hash and person.role != (person.assigned_role or claims.role)):
        with database.write() as connection:
            _bring_up_to_date(connection, claims)
            person = find_person(connection, claims.issuer, claims.subject)
    if person is None or person.key_hash is None:
        name = person and person.name
        raise Unauthorized(f"Your client {name} is disabled. Only the admin can enable it.")
    return Caller(person.id, person.name, Role(person.role), person.key_hash, has_token=True)


def find_person(connection: Connection, issuer: str, subject: str) -> Row[*tuple[Any, ...]] | None:
    return connection.execute(_BY_SUBJECT, {"issuer": issuer, "subject": subject}).first()


def _bring_up_to_date(connection: Connection, claims: Claims) -> None:
    person = find_person(connection, claims.issuer, claims.subject)
    if person is None:
        name, client_id = free_name(connection, _usual_name(claims)), new_id()
        key_hash = stand_in_hash() if admits_newcomers(connection) else None
        connection.execute(
            insert(clients).values(
                id=client_id, name=name, role=claims.role, key_hash=key_hash, created_at=now()
            )
        )
        connection.execute(
            insert(people).values(client_id=client_id, issuer=claims.issuer, subject=claims.subject)
        )
        record(connection, actor=name, action="first_sign_on", detail=f"{name} ({claims.role})")
    elif person.assigned_role is None and person.role != claims.role:
        this = clients.c.id == person.id
        connection.execute(update(clients).where(this).values(role=claims.role))
        detail = f"{person.name} ({claims.role})"
        record(connection, actor=person.name, action="role_from_groups", detail=detail)


def _usual_name(claims: Claims) -> str:
    """People may choose their usernames, and spending goes by name: hence the digest."""
    plain = unicodedata.normalize("NFKD", claims.username.partition("@")[0].casefold())
    words = re.findall("[a-z0-9]+", plain.encode("ascii", "ignore").decode())
    stem = "_".join(words).lstrip("0123456789_")[:_STEM_LETTERS] or "person"
    return f"{stem}_{_digest(f'{claims.issuer} {claims.subject}')}"


def free_name(connection: Connection, wanted: str) -> str:
    while name_is_taken(connection, wanted):
        wanted = wanted[:-_DIGEST_LETTERS] + _digest(wanted)
    return wanted


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LETTERS]


def is_person(connection: Connection, client: Caller) -> bool:
    return connection.scalar(select(people.c.subject).filter_by(client_id=client.id)) is not None


def assign_role(connection: Connection, client: Caller, role: Role | None) -> None:
    """With None the groups decide again, from the next request. Open requests are refused."""
    _require_person(connection, client, "Its role is fixed: create another client.")
    connection.execute(update(people).filter_by(client_id=client.id).values(assigned_role=role))
    this = update(clients).filter_by(id=client.id)
    connection.execute(this.values(role=role or Role.NONE))
    connection.execute(this.where(clients.c.key_hash.is_not(None)).values(key_hash=stand_in_hash()))


def enable(connection: Connection, client: Caller) -> None:
    _require_person(connection, client, "Rotate its key to let it back in.")
    disabled = update(clients).filter_by(id=client.id, key_hash=None)
    connection.execute(disabled.values(key_hash=stand_in_hash()))


def _require_person(connection: Connection, client: Caller, advice: str) -> None:
    if not is_person(connection, client):
        raise Conflict(f"{client.name!r} holds a key, and does not sign on. {advice}")


def admits_newcomers(connection: Connection) -> bool:
    return connection.scalar(select(newcomer_hold.c.since)) is None


def hold_newcomers(connection: Connection) -> None:
    """After a restore, a newcomer may be somebody who came and was disabled since the backup."""
    if admits_newcomers(connection):
        connection.execute(insert(newcomer_hold).values(since=now()))


def admit_newcomers(connection: Connection) -> None:
    connection.execute(delete(newcomer_hold))
