"""Counts many requests' reports in one transaction, which also decides whether each may count.

Keys, closing, tickets, the key's rate limit and retries are all checked against the database, under
the writer's lock, so they hold across server processes whatever any one of them remembers. Only the
limit on each address is a process's own.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from sqlalchemy import BindParameter, Connection, Select, bindparam, select, update

from veilstat.core.errors import Conflict, InvalidRequest, Unauthorized, VeilstatError
from veilstat.dp.ldp.plausibility import check_plausible
from veilstat.dp.ldp.schemas import ReportBatch
from veilstat.dp.ldp.tally import CheckedBatch, Tally, check_batch, sum_batches
from veilstat_server.auth.db import clients
from veilstat_server.db.database import Database
from veilstat_server.features.ldp import receipts, windows
from veilstat_server.features.ldp.db import collections, report_keys
from veilstat_server.features.ldp.rate_limits import AddressLimiter, use_allowance
from veilstat_server.features.ldp.registry import Collection, not_found
from veilstat_server.features.ldp.tickets import TicketGate, digest_of

_SHORTEST_SHARED_KEY = 22  # 128 bits in Base64
_LONGEST_KEY = 255
_DAY = 24 * 3600


class _Rules(NamedTuple):
    """What a collection's owner can change, and so each transaction reads afresh."""

    id: str
    closed: bool
    reports_per_minute: int
    address_reports_per_minute: int
    tickets: bool
    ticket_key: str | None


_SOME: BindParameter[Any] = bindparam("some", expanding=True)
_COLLECTIONS = select(*collections.c[_Rules._fields]).where(collections.c.id.in_(_SOME))
_REPORT_KEYS = select(report_keys).where(report_keys.c.key_hash.in_(_SOME))
_CLIENT_KEYS = select(clients.c.key_hash).where(clients.c.key_hash.in_(_SOME))
_USE_ALLOWANCE = update(report_keys).where(report_keys.c.key_hash == bindparam("key"))


@dataclass(frozen=True, slots=True)
class Sender:
    collection: Collection
    key_hash: str
    client_id: str | None
    """None for a device, which has the report key."""

    @property
    def largest_batch(self) -> int:
        return 100_000 if self.client_id else 100

    def receipt(self, route: str, idempotency_key: str | None) -> bytes | None:
        """The digest that identifies a retry, with any report key of the collection."""
        if idempotency_key is None:
            return None
        shortest = 1 if self.client_id else _SHORTEST_SHARED_KEY
        if not shortest <= len(idempotency_key) <= _LONGEST_KEY:
            raise InvalidRequest(
                "Make Idempotency-Key 128 random bits, such as 32 hexadecimal digits. Devices "
                "share the report key, so with less they would be taken for each other's retries.",
                field="Idempotency-Key",
            )
        scoped = f"{self.collection.id} {self.client_id} {route} {idempotency_key}"
        return hashlib.sha256(scoped.encode()).digest()[:16]


@dataclass(slots=True)  # not frozen, which would triple the cost of making one
class Delivery:
    sender: Sender
    content: CheckedBatch | Tally
    receipt: bytes | None
    at: float | None = None
    """The Unix time at which an import counts."""
    window: int | None = None
    windows_late: int | None = None
    ticket: str | None = None
    """These three are as in `ReportBatch`."""
    address: bytes | None = None
    """The `AddressLimiter`'s pseudonym for where it came from."""

    @classmethod
    def of_reports(
        cls,
        sender: Sender,
        body: ReportBatch,
        idempotency_key: str | None,
        address: bytes | None = None,
    ) -> Self:
        batch = check_batch(sender.collection.randomizer, body, sender.largest_batch)
        if not sender.client_id:
            check_plausible(batch, sender.collection.plausible_ones)
        receipt = sender.receipt("reports", idempotency_key)
        return cls(
            sender, batch, receipt, None, body.window, body.windows_late, body.ticket, address
        )

    @property
    def retry_seconds(self) -> int:
        """Reports that name their window may be retried for as long as it takes them."""
        if self.window is None:
            return _DAY
        collection = self.sender.collection
        return max(_DAY, collection.window_seconds + collection.max_delay_seconds)


def ingest(
    database: Database, deliveries: Sequence[Delivery], addresses: AddressLimiter | None = None
) -> list[int | VeilstatError]:
    """For each delivery, how many reports are now durable or why none is."""
    with database.write() as connection:
        intake = _Intake(connection, deliveries, addresses)
        outcomes: list[int | VeilstatError] = []
        for delivery in deliveries:
            try:
                outcomes.append(intake.admit(delivery))
            except VeilstatError as refusal:
                outcomes.append(refusal)
        intake.store()
    return outcomes


class _Intake:
    def __init__(
        self,
        connection: Connection,
        deliveries: Sequence[Delivery],
        addresses: AddressLimiter | None,
    ) -> None:
        def fetch(statement: Select[*tuple[Any, ...]], keys: set[Any]) -> dict[Any, Any]:
            rows = connection.execute(statement, {"some": list(keys)}) if keys else ()
            return {row[0]: row for row in rows}

        senders = [delivery.sender for delivery in deliveries]
        self._connection, self._addresses, self._now = connection, addresses, time.time()
        found = fetch(_COLLECTIONS, {sender.collection.id for sender in senders})
        self._collections = {row.id: _Rules(*row) for row in found.values()}
        self._client_keys = fetch(_CLIENT_KEYS, {s.key_hash for s in senders if s.client_id})
        keys = fetch(_REPORT_KEYS, {s.key_hash for s in senders if not s.client_id})
        self._busy_until: dict[str, float] = {
            key_hash: key.busy_until
            for key_hash, key in keys.items()
            if key.expires_at is None or key.expires_at.timestamp() > self._now
        }
        self._accepted = receipts.find(connection, [d.receipt for d in deliveries], self._now)
        self._tickets = TicketGate(
            connection, (digest_of(d.sender.collection, d.ticket) for d in deliveries if d.ticket)
        )
        self._admitted: dict[tuple[str, int], list[Delivery]] = defaultdict(list)

    def admit(self, delivery: Delivery) -> int:
        sender, reports = delivery.sender, delivery.content.reports
        collection = sender.collection
        if sender.key_hash not in (self._client_keys if sender.client_id else self._busy_until):
            raise Unauthorized("The key is not known. It may have been rotated or revoked.")
        if collection.id not in self._collections:
            raise not_found(collection.name)
        if delivery.receipt in self._accepted:
            return self._accepted[delivery.receipt]
        rules = self._collections[collection.id]
        if rules.closed:
            raise Conflict(f"The collection {collection.name!r} is closed and takes no reports.")
        window = self._window(delivery, rules)
        if not sender.client_id:
            self._guard(delivery, rules, window)
        if not reports:  # it has used no allowance, so its receipts could fill the disk
            return 0
        if delivery.receipt:
            self._accepted[delivery.receipt] = reports
        self._admitted[collection.id, window].append(delivery)
        return reports

    def _window(self, delivery: Delivery, rules: _Rules) -> int:
        """A ticket that agrees with the report's age overrules the date on the device's clock."""
        collection, named, late = delivery.sender.collection, delivery.window, delivery.windows_late
        if delivery.at is not None:
            return collection.window_of(delivery.at)
        if rules.tickets and delivery.ticket and late is not None:
            by_age = collection.window_of(self._now) - late * collection.window_seconds
            if delivery.ticket.startswith(f"{by_age}."):
                named = None
        return collection.window_for(named, late, self._now)

    def _guard(self, delivery: Delivery, rules: _Rules, window: int) -> None:
        """The ticket or the address comes first, so what they refuse takes nothing from others."""
        sender, reports, now = delivery.sender, delivery.content.reports, self._now
        ticket = None
        if rules.tickets:
            ticket = self._tickets.check(
                sender.collection, rules.ticket_key, delivery.ticket, window, reports
            )
        elif self._addresses and delivery.address:
            limit = rules.address_reports_per_minute
            self._addresses.use(rules.id, delivery.address, now, reports, limit)
        self._busy_until[sender.key_hash] = use_allowance(
            "The report key",
            self._busy_until[sender.key_hash],
            now,
            reports,
            rules.reports_per_minute,
        )
        if ticket:
            self._tickets.spend(ticket)

    def store(self) -> None:
        if not self._admitted:
            return
        for (_, window), deliveries in self._admitted.items():
            collection = deliveries[0].sender.collection
            contents = [delivery.content for delivery in deliveries]
            tally = sum_batches(
                collection.randomizer, [c for c in contents if type(c) is CheckedBatch]
            )
            tally = sum((content for content in contents if isinstance(content, Tally)), tally)
            if tally.reports:
                windows.add(self._connection, collection, window, tally)
        for key_hash, busy_until in self._busy_until.items():
            self._connection.execute(_USE_ALLOWANCE, {"key": key_hash, "busy_until": busy_until})
        kept = {
            delivery.receipt: (delivery.content.reports, self._now + delivery.retry_seconds)
            for deliveries in self._admitted.values()
            for delivery in deliveries
            if delivery.receipt
        }
        receipts.keep(self._connection, kept)
        self._tickets.store()
