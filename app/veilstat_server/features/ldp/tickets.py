"""Checks tickets, and keeps digests of the spent ones for as long as their windows take reports."""

import hashlib
import hmac
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select

from veilstat.core.errors import Forbidden, InvalidRequest
from veilstat_client.tickets import sign
from veilstat_server.db.database import Database
from veilstat_server.features.ldp.db import spent_tickets
from veilstat_server.features.ldp.registry import Collection

_FIND = select(spent_tickets.c.digest).where(
    spent_tickets.c.digest.in_(bindparam("digests", expanding=True))
)
# Longer than the window needs, so that a replica whose clock is behind cannot take a ticket twice.
_CLOCK_ALLOWANCE_SECONDS = 3600
_FORGOTTEN_AT_ONCE = 1000


class SpentTicket(NamedTuple):
    digest: bytes
    expires: int


def digest_of(collection: Collection, ticket: str) -> bytes:
    """Leaves out the signature, so that a new ticket key gives nobody a second report."""
    return hashlib.sha256(f"{collection.id} {ticket.rpartition('.')[0]}".encode()).digest()[:16]


class TicketGate:
    """The tickets of one write transaction."""

    def __init__(self, connection: Connection, digests: Iterable[bytes]) -> None:
        wanted = list(digests)
        self._connection = connection
        self._spent = set(connection.scalars(_FIND, {"digests": wanted})) if wanted else set()
        self._newly_spent: list[SpentTicket] = []

    def check(
        self, collection: Collection, key: str | None, ticket: str | None, window: int, reports: int
    ) -> SpentTicket:
        """What to `spend` if the report is admitted."""
        if ticket is None:
            raise _refused("This collection takes a report only with a ticket.")
        if reports != 1:
            raise InvalidRequest("A ticket admits one report. Send each alone.", field="ticket")
        signed, _, signature = ticket.rpartition(".")
        if key is None:  # a restore ends a key that had been replaced
            raise _refused("The collection has no ticket key. Its owner must issue one.")
        if not hmac.compare_digest(sign(key, signed).encode(), signature.encode()):
            raise _refused("The ticket was not signed with this collection's ticket key.")
        if not signed.startswith(f"{window}."):
            raise _refused(f"The ticket is not for the report's window, which starts at {window}.")
        if (digest := digest_of(collection, ticket)) in self._spent:
            raise _refused("The ticket has been used.")
        closes = window + collection.window_seconds + collection.max_delay_seconds
        return SpentTicket(digest, closes + _CLOCK_ALLOWANCE_SECONDS)

    def spend(self, ticket: SpentTicket) -> None:
        self._spent.add(ticket.digest)
        self._newly_spent.append(ticket)

    def store(self) -> None:
        if rows := [ticket._asdict() for ticket in sorted(self._newly_spent)]:
            self._connection.execute(insert(spent_tickets), rows)


def forget_some_expired(database: Database, now: float) -> bool:
    """True if more may be left. Deleting a whole window's at once would hold up reports."""
    digest = spent_tickets.c.digest
    some = select(digest).where(spent_tickets.c.expires <= now).limit(_FORGOTTEN_AT_ONCE)
    with database.write() as connection:
        deleted = connection.execute(delete(spent_tickets).where(digest.in_(some))).rowcount
    return deleted == _FORGOTTEN_AT_ONCE


def _refused(reason: str) -> Forbidden:
    """Never a conflict, which devices take to mean that the collection is closed."""
    return Forbidden(reason, field="ticket")
