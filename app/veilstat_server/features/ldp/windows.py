"""The stored tallies, one for each time window that has reports."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, insert, select, update

from veilstat.core.errors import InvalidRequest
from veilstat.dp.ldp.schemas import TimeRange
from veilstat.dp.ldp.tally import Tally, shape
from veilstat_server.db.database import Database
from veilstat_server.features.ldp.db import dropped_windows, tallies
from veilstat_server.features.ldp.registry import Collection

_READ_TOGETHER = 32
_ONE_WINDOW = (
    tallies.c.collection_id == bindparam("collection"),
    tallies.c.window_start == bindparam("window"),
)
_READ, _WRITE = select(tallies).where(*_ONE_WINDOW), update(tallies).where(*_ONE_WINDOW)


def add(connection: Connection, collection: Collection, window: int, tally: Tally) -> None:
    """Needs the write transaction, which keeps other processes out between read and write."""
    place = {"collection": collection.id, "window": window}
    stored = connection.execute(_READ, place).first()
    if stored:
        tally += _tally(collection, stored)
    counts = tally.counts.astype("<i8").tobytes()
    sums = {"reports": tally.reports, "excess_f": tally.excess_f, "counts": counts}
    if stored:
        connection.execute(_WRITE, place | sums)
    else:
        connection.execute(
            insert(tallies).values(collection_id=collection.id, window_start=window, **sums)
        )


def drop(connection: Connection, collection_id: str, window: int, drop_id: str) -> int:
    """Deletes a window's tally, unless that drop was its last. Says how many reports it held."""
    place = {"collection_id": collection_id, "window_start": window}
    if connection.scalar(select(dropped_windows.c.drop_id).filter_by(**place)) == drop_id:
        return 0
    connection.execute(delete(dropped_windows).filter_by(**place))
    connection.execute(insert(dropped_windows).values(**place, drop_id=drop_id))
    return connection.scalar(delete(tallies).filter_by(**place).returning(tallies.c.reports)) or 0


def starts(database: Database, collection: Collection, span: TimeRange) -> list[int]:
    rows = select(tallies.c.window_start).where(*_within(collection, span))
    with database.read() as connection:
        return sorted(connection.scalars(rows))


def read(
    database: Database, collection: Collection, windows: list[int]
) -> Iterator[tuple[int, Tally]]:
    """Each window's start and tally, in order. They can be large, so a few are held at a time."""
    own = select(tallies).where(tallies.c.collection_id == collection.id)
    for first in range(0, len(windows), _READ_TOGETHER):
        some = own.where(tallies.c.window_start.in_(windows[first : first + _READ_TOGETHER]))
        with database.read() as connection:
            rows = connection.execute(some.order_by(tallies.c.window_start)).all()
        yield from ((row.window_start, _tally(collection, row)) for row in rows)


def total(database: Database, collection: Collection, span: TimeRange) -> Tally:
    found = read(database, collection, starts(database, collection, span))
    return sum((tally for _, tally in found), Tally.empty(collection.randomizer))


def _within(collection: Collection, span: TimeRange) -> Iterator[ColumnElement[bool]]:
    if span.start and span.end and span.end <= span.start:
        raise InvalidRequest("end must be later than start.", field="end")
    yield tallies.c.collection_id == collection.id
    if span.start:
        yield tallies.c.window_start >= collection.window_of(span.start.timestamp())
    if span.end:
        yield tallies.c.window_start < math.ceil(span.end.timestamp())


def _tally(collection: Collection, row: Row[*tuple[Any, ...]]) -> Tally:
    cohorts, _ = shape(collection.randomizer)
    return Tally(np.frombuffer(row.counts, "<i8").reshape(cohorts, -1), row.excess_f)
