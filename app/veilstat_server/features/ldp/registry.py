"""Collections and their report keys."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, or_, select, update

from veilstat.core.errors import Conflict, InvalidRequest, NotFound, Unauthorized
from veilstat.core.models import is_name
from veilstat.dp.ldp.design import design_collection, guarantee
from veilstat.dp.ldp.plausibility import plausible_ones
from veilstat.dp.ldp.schemas import (
    DEFAULT_DELAY_SECONDS,
    CollectionChange,
    CollectionConfig,
    CollectionSummary,
    GridParameters,
    NewCollection,
    QuestionParameters,
)
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import (
    Dictionary,
    ItemSet,
    Randomizer,
    Rappor,
    SquareWave,
    Staircase,
    from_config,
)
from veilstat_server.auth.access import Caller
from veilstat_server.auth.keys import hash_key, new_key
from veilstat_server.db.schema import new_id, now
from veilstat_server.features.ldp.db import collection_jobs, collections, report_keys, tallies
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.queue import discard
from veilstat_server.settings import Settings

REPORT_KEY_PREFIX = "vsr"
_TICKET_KEY_PREFIX = "vst"


@dataclass(frozen=True)
class Collection:
    id: str
    name: str
    randomizer: Randomizer
    stated_f: float | None
    """RAPPOR's f as the owner gave it, before one of Google's clients rounded it."""
    window_seconds: int
    epoch_seconds: int
    max_delay_seconds: int
    reports_per_minute: int
    address_reports_per_minute: int
    tickets: bool
    closed: bool
    created_at: datetime
    grid: CellGrid | None = None
    questions: list[QuestionParameters] | None = None

    @cached_property
    def plausible_ones(self) -> range:
        return plausible_ones(self.randomizer)

    def window_of(self, unix_time: float) -> int:
        return int(unix_time // self.window_seconds) * self.window_seconds

    def window_for(self, named: int | None, windows_late: int | None, now: float) -> int:
        """Where a report counts. A window that cannot be right shows a wrong clock, or a delay."""
        present, earliest = self.window_of(now), self.window_of(now - self.max_delay_seconds)
        window = present if named is None else self.window_of(named)
        if windows_late is not None and (named is None or not earliest <= window <= present):
            window = present - windows_late * self.window_seconds
        if window < earliest:
            raise InvalidRequest(
                f"That window ended over {self.max_delay_seconds:,} seconds ago, which is the "
                "collection's max_delay_seconds. It takes no more reports.",
                field="window",
            )
        return min(window, present)

    def rappor(self) -> Rappor:
        if not isinstance(self.randomizer, Rappor):
            raise InvalidRequest(f"This is for RAPPOR only, and {self.name!r} is not.")
        return self.randomizer

    def config(self) -> CollectionConfig:
        randomizer = self.randomizer
        dictionary = randomizer if isinstance(randomizer, Dictionary | ItemSet) else None
        wave = randomizer if isinstance(randomizer, SquareWave) else None
        return CollectionConfig(
            **dict(guarantee(self.randomizer)),
            name=self.name,
            values=list(dictionary.values) if dictionary else None,
            other=dictionary.other if dictionary else None,
            grid=GridParameters(**asdict(self.grid)) if self.grid else None,
            steps=list(randomizer.steps) if isinstance(randomizer, Staircase) else None,
            most_items=randomizer.most_items if isinstance(randomizer, ItemSet) else None,
            questions=self.questions,
            bounds=list(wave.bounds) if wave else None,
            width=wave.width if wave else None,
            window_seconds=self.window_seconds,
            epoch_seconds=self.epoch_seconds,
            max_delay_seconds=self.max_delay_seconds,
            closed=self.closed,
        )


def create(connection: Connection, owner: Caller, request: NewCollection) -> Collection:
    randomizer = design_collection(request)
    if connection.scalar(select(collections.c.id).where(collections.c.name == request.name)):
        raise Conflict(
            f"There is a collection {request.name!r}. Choose another name.", field="name"
        )
    parameters = asdict(randomizer)
    if isinstance(randomizer, Rappor):
        stated_f = request.rappor.f if request.rappor else None
        parameters = {"rappor": parameters, "stated_f": stated_f}
    stated = {"grid", "questions", "epoch_seconds", "max_delay_seconds"}
    parameters |= request.model_dump(include=stated, exclude_none=True)
    parameters["mechanism"] = randomizer.mechanism
    limits = {"reports_per_minute", "address_reports_per_minute", "tickets"}
    connection.execute(
        insert(collections).values(
            **request.model_dump(include={"name", "window_seconds", *limits}),
            id=new_id(),
            owner_id=owner.id,
            closed=False,
            created_at=now(),
            parameters=parameters,
        )
    )
    return find_owned(connection, owner, request.name)


def list_owned(connection: Connection, caller: Caller) -> list[Collection]:
    rows = connection.execute(select(collections).order_by(collections.c.name))
    return [_collection(row) for row in rows if caller.owns(row.owner_id)]


def find_owned(connection: Connection, caller: Caller, name: str) -> Collection:
    if not is_name(name):  # devices' routes take any text
        raise not_found(name)
    row = connection.execute(select(collections).where(collections.c.name == name)).first()
    if row is None or not caller.owns(row.owner_id):
        raise not_found(name)
    return _collection(row)


def find_by_report_key(connection: Connection, key_hash: str, name: str) -> Collection:
    unexpired = or_(report_keys.c.expires_at.is_(None), report_keys.c.expires_at > now())
    row = connection.execute(
        select(collections).join(report_keys).where(report_keys.c.key_hash == key_hash, unexpired)
    ).first()
    if row is None:
        raise Unauthorized("The report key is not known. It may have been rotated.")
    if row.name != name:
        raise not_found(name)
    return _collection(row)


def not_found(name: str) -> NotFound:
    return NotFound(f"There is no collection {name!r} that this key may use.")


def issue_report_key(connection: Connection, collection: Collection, overlap: timedelta) -> str:
    """A new key. The earlier ones expire after `overlap`, unless they were to expire sooner."""
    own, expiry, deadline = _keys_of(collection), report_keys.c.expires_at, now() + overlap
    lasting = or_(expiry.is_(None), expiry > deadline)
    connection.execute(update(report_keys).where(own, lasting).values(expires_at=deadline))
    connection.execute(delete(report_keys).where(own, expiry <= now()))
    key = new_key(REPORT_KEY_PREFIX)
    connection.execute(
        insert(report_keys).values(
            key_hash=hash_key(key), collection_id=collection.id, busy_until=0
        )
    )
    return key


def issue_ticket_key(connection: Connection, collection: Collection) -> str:
    """A new key, which ends the earlier one. It is stored as it is, to check signatures with."""
    key = new_key(_TICKET_KEY_PREFIX)
    connection.execute(update(collections).filter_by(id=collection.id).values(ticket_key=key))
    return key


def change(connection: Connection, collection: Collection, wanted: CollectionChange) -> None:
    """A new rate limit takes effect at once: what was used of the old allowance is forgotten."""
    ticket_key = select(collections.c.ticket_key).filter_by(id=collection.id)
    if wanted.tickets and connection.scalar(ticket_key) is None:
        raise InvalidRequest(
            "The collection has no ticket key, so it would refuse every report. Issue one first.",
            field="tickets",
        )
    if changes := wanted.model_dump(exclude_none=True):
        connection.execute(update(collections).filter_by(id=collection.id).values(changes))
    if wanted.reports_per_minute is not None:
        connection.execute(update(report_keys).where(_keys_of(collection)).values(busy_until=0))


def link_job(connection: Connection, collection: Collection, job_id: str) -> None:
    """The job's result is made from the collection's reports, and goes when they do."""
    if connection.scalar(select(collections.c.id).filter_by(id=collection.id)) is None:
        raise not_found(collection.name)
    connection.execute(insert(collection_jobs).values(collection_id=collection.id, job_id=job_id))


def remove(connection: Connection, settings: Settings, collection_id: str) -> None:
    linked = select(collection_jobs.c.job_id).filter_by(collection_id=collection_id)
    discard(connection, settings, jobs.c.id.in_(linked))
    connection.execute(delete(collections).filter_by(id=collection_id))


def summarize(connection: Connection, collection: Collection) -> CollectionSummary:
    expiry = report_keys.c.expires_at
    reports = select(func.sum(tallies.c.reports)).where(tallies.c.collection_id == collection.id)
    old_keys = select(func.max(expiry)).where(_keys_of(collection), expiry > now())
    return CollectionSummary(
        **dict(collection.config()),
        reports=int(connection.scalar(reports) or 0),
        reports_per_minute=collection.reports_per_minute,
        address_reports_per_minute=collection.address_reports_per_minute,
        tickets=collection.tickets,
        old_keys_expire_at=connection.scalar(old_keys),
        created_at=collection.created_at,
    )


def _keys_of(collection: Collection) -> ColumnElement[bool]:
    return report_keys.c.collection_id == collection.id


def _collection(row: Row[*tuple[Any, ...]]) -> Collection:
    questions = row.parameters.get("questions", ())
    return Collection(
        id=row.id,
        name=row.name,
        randomizer=from_config(row.parameters),
        stated_f=row.parameters.get("stated_f"),
        window_seconds=row.window_seconds,
        epoch_seconds=row.parameters.get("epoch_seconds", row.window_seconds),
        max_delay_seconds=row.parameters.get("max_delay_seconds", DEFAULT_DELAY_SECONDS),
        reports_per_minute=row.reports_per_minute,
        address_reports_per_minute=row.address_reports_per_minute,
        tickets=row.tickets,
        closed=row.closed,
        created_at=row.created_at,
        grid=CellGrid.from_config(row.parameters),
        questions=[QuestionParameters(**{"other": None} | one) for one in questions] or None,
    )
