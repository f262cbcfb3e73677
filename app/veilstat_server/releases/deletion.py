"""Deletes paid results. Their ledger entries stay, and so does what tells a retry of its fate.

The work is cut into short transactions, so that reports and charges go on in between.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, tuple_, update

from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Dataset, owned_dataset
from veilstat_server.db.database import Database, after_commit
from veilstat_server.db.schema import now
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.queue import delete_ended
from veilstat_server.jobs.schemas import ACTIVE
from veilstat_server.releases.db import IS_KEPT, WITH_JOBS, State, releases
from veilstat_server.releases.stored_answers import add_to_total, answer_file
from veilstat_server.settings import Settings

_BATCH_ROWS = 200
_BATCH_BYTES = 2**20
_PAUSE_SECONDS = 0.005  # neither a lock nor SQLite serves its waiters in order

_Row = Row[*tuple[Any, ...]]


def has_ended() -> ColumnElement[bool]:
    """A condition on `WITH_JOBS`."""
    is_measured = releases.c.lease_ends_at.is_(None) | (releases.c.lease_ends_at < now())
    return is_measured & (jobs.c.id.is_(None) | jobs.c.status.not_in(ACTIVE))


def delete_results(
    database: Database,
    settings: Settings,
    caller: Caller,
    dataset: Dataset,
    which: ColumnElement[bool],
) -> int:
    """Deletes those of the dataset's results that have ended, and counts them."""
    deleted = 0
    for ids in _batches(database, dataset, which & IS_KEPT & has_ended()):
        with database.write() as connection:
            owned_dataset(connection, caller, dataset.name)
            count = _clear(connection, settings, dataset, ids)
            record(
                connection,
                actor=caller.name,
                action="delete_results",
                dataset=dataset.name,
                detail=f"release {ids[0]}" if len(ids) == 1 else f"{count} releases",
            )
        deleted += count
    database.scrub()
    return deleted


def shed_answers(database: Database, settings: Settings, dataset: Dataset) -> None:
    """Call before deleting a dataset, whose one transaction would take long over many answers."""
    batches = _batches(database, dataset, releases.c.job_id.is_(None) & has_ended())
    for ids in batches:
        with database.write() as connection:
            _clear(connection, settings, dataset, ids)
            connection.execute(delete(releases).where(releases.c.id.in_(ids)))


def _batches(
    database: Database, dataset: Dataset, which: ColumnElement[bool]
) -> Iterator[list[str]]:
    """The ids of releases, in the order of an index. Those made after the start are left out."""
    place = (releases.c.client_id, releases.c.serial, releases.c.id)
    listing = (
        select(*place, func.coalesce(func.length(releases.c.answer), 0).label("size"))
        .select_from(WITH_JOBS)
        .where(releases.c.dataset_id == dataset.id, releases.c.created_at <= now(), which)
        .order_by(*place)
        .limit(_BATCH_ROWS)
    )
    following = listing
    while True:
        with database.read() as connection:
            rows = connection.execute(following).all()
        if not rows:
            return
        for ids in _by_size(rows):
            yield ids
            time.sleep(_PAUSE_SECONDS)
        following = listing.where(tuple_(*place) > tuple(rows[-1][:-1]))


def _by_size(rows: Sequence[_Row]) -> Iterator[list[str]]:
    ids: list[str] = []
    size = 0
    for row in rows:
        if ids and size + row.size > _BATCH_BYTES:
            yield ids
            ids, size = [], 0
        ids.append(row.id)
        size += row.size
    yield ids


def _clear(connection: Connection, settings: Settings, dataset: Dataset, ids: list[str]) -> int:
    chosen = releases.c.id.in_(ids) & (releases.c.state != State.DELETED)
    shown = releases.c["id", "client_id", "job_id", "stored_bytes"]
    rows = connection.execute(select(*shown).where(chosen)).all()
    cleared = {"state": State.DELETED, "answer": None, "stored_bytes": None, "lease_ends_at": None}
    connection.execute(update(releases).where(chosen).values(cleared))
    delete_ended(connection, settings, jobs.c.id.in_([row.job_id for row in rows if row.job_id]))
    freed: Counter[str] = Counter()
    for row in rows:
        freed[row.client_id] += row.stored_bytes or 0
        file = answer_file(settings, dataset.id, row.id)
        after_commit(connection, partial(file.unlink, missing_ok=True))
    for client_id, size in (+freed).items():
        add_to_total(connection, client_id, dataset.id, -size)
    return len(rows)
