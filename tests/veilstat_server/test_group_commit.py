"""Threads that share a commit, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from sqlalchemy import exc, insert, select

from tests.veilstat_server.jobs.waiting import until
from veilstat.core.errors import Conflict
from veilstat_server.db.database import after_commit
from veilstat_server.ledger.db import settled


def test_waiting_writes_share_a_transaction_and_a_failure_undoes_only_its_own(database):
    committed = []

    def add(name, connection):
        connection.execute(insert(settled).values(dataset=name))
        after_commit(connection, partial(committed.append, name))
        if name == "refused":
            raise Conflict("No.")
        if name == "faulty":
            connection.execute(insert(settled).values(dataset=name))
        return connection

    with ThreadPoolExecutor(5) as pool:

        def start(name, waiting):
            started = pool.submit(database.write_together, partial(add, name))
            together = database._together
            until(lambda: together._leading.locked() and len(together._waiting) == waiting)
            return started

        with database.write():
            first, a, refused, faulty, b = map(
                start, ["1", "a", "refused", "faulty", "b"], range(5)
            )
    assert first.result() is not a.result() is b.result()
    with pytest.raises(Conflict):
        refused.result()
    with pytest.raises(exc.IntegrityError):
        faulty.result()
    with database.read() as connection:
        assert sorted(connection.scalars(select(settled.c.dataset))) == committed == ["1", "a", "b"]
