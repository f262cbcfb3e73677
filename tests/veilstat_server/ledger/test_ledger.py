"""Every test here runs on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from sqlalchemy import delete, select

from veilstat.core.errors import BudgetExhausted, Conflict, InvalidRequest
from veilstat.privacy.accounting import Accounting, Budget, Cost, exact
from veilstat_server.auth.access import Role
from veilstat_server.auth.db import clients
from veilstat_server.auth.registry import create_client, find_client
from veilstat_server.db.database import Database
from veilstat_server.ledger import budgets
from veilstat_server.ledger.accounts import all_accounts
from veilstat_server.ledger.charges import charge
from veilstat_server.ledger.db import TOTAL, entries
from veilstat_server.ledger.entries import Actor

OWNER = Actor("owner", "people", "id")


def set_total(database, epsilon, delta=0, accounting=Accounting.BASIC, unit=None):
    with database.write() as connection:
        budget = Budget(exact(epsilon), exact(delta))
        budgets.set_total(connection, OWNER, budget, accounting=accounting, privacy_unit=unit)


def enrol(database, name, epsilon, delta=0):
    with database.write() as connection:
        create_client(connection, name, Role.ANALYST)
        budget = Budget(exact(epsilon), exact(delta))
        budgets.grant(connection, OWNER, name, find_client(connection, name).id, budget)


def pay(database, client, epsilon, delta=0):
    cost = Cost(exact(epsilon), exact(delta), exact(epsilon) ** 2 / 2, exact(delta))
    try:
        with database.write() as connection:
            actor, is_owner = Actor(client, "people", "id"), client == "owner"
            charge(
                connection, actor, cost, is_owner=is_owner, kind="query", summary="", release_id=""
            )
    except BudgetExhausted:
        return False
    return True


def spent(database):
    with database.read() as connection:
        return {name: a.spent.epsilon for name, a in all_accounts(connection, "people").items()}


def test_ten_tenths_fit_a_budget_of_one_exactly(database):
    set_total(database, 5)
    enrol(database, "ana", 1)
    assert [pay(database, "ana", 0.1) for _ in range(11)] == [True] * 10 + [False]
    assert not pay(database, "ana", 1e-6)
    assert spent(database) == {TOTAL: 1, "ana": 1}


def test_delta_runs_out_by_itself(database):
    set_total(database, 5, 1e-5)
    enrol(database, "ana", 5, 2e-6)
    assert [pay(database, "ana", 0.1, 1e-6) for _ in range(3)] == [True, True, False]


def test_clients_on_separate_connections_cannot_pass_the_total_together(database):
    set_total(database, 2)
    names = [f"client{number}" for number in range(4)]
    for name in names:
        enrol(database, name, 1)
    with database.read() as connection:
        replicas = [Database(connection.engine.url) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        paid = list(pool.map(lambda n: pay(replicas[n % 8], names[n % 4], 0.1), range(80)))
    for replica in replicas:
        replica.close()
    totals = spent(database)
    assert sum(paid) == 20
    assert totals.pop(TOTAL) == sum(totals.values()) == 2
    assert max(totals.values()) <= 1


def test_a_charge_is_undone_with_its_callers_transaction(database):
    set_total(database, 1)

    def charge_and_fail():
        with database.write() as connection:
            cost = Cost(Fraction(1))
            charge(connection, OWNER, cost, is_owner=True, kind="query", summary="", release_id="")
            raise KeyError

    with pytest.raises(KeyError):
        charge_and_fail()
    assert spent(database) == {TOTAL: 0}
    with database.read() as connection:
        assert connection.scalars(select(entries.c.kind)).all() == ["budget"]


def test_the_owner_draws_on_the_total_and_a_stranger_on_nothing(database):
    set_total(database, 1)
    assert not pay(database, "stranger", 0.1)
    assert [pay(database, "owner", 0.6) for _ in range(2)] == [True, False]


def test_a_client_made_again_has_no_budget_but_keeps_its_spending(database):
    set_total(database, 5)
    enrol(database, "ana", 1)
    pay(database, "ana", 0.7)
    with database.write() as connection:
        connection.execute(delete(clients))
    assert not pay(database, "ana", 0.1)
    enrol(database, "ana", 1)
    assert [pay(database, "ana", 0.3), pay(database, "ana", 0.1)] == [True, False]


def test_the_first_charge_fixes_the_terms_and_epsilon_may_still_rise(database):
    set_total(database, 1)
    set_total(database, 1, 1e-6, Accounting.ZCDP, "user")
    assert pay(database, "owner", 0.1)
    for delta, accounting, unit in [
        (1e-6, Accounting.BASIC, "user"),
        (1e-6, Accounting.ZCDP, None),
        (1e-5, Accounting.ZCDP, "user"),
    ]:
        with pytest.raises(Conflict):
            set_total(database, 1, delta, accounting, unit)
    set_total(database, 3, 1e-6, Accounting.ZCDP, "user")
    with database.read() as connection:
        history = connection.scalars(select(entries.c.summary).order_by(entries.c.id)).all()
    assert history[-1] == "all clients together: epsilon 3, delta 1e-06"


def test_every_zcdp_budget_needs_a_delta(database):
    set_total(database, 1)
    enrol(database, "ana", 1)
    with pytest.raises(Conflict, match="ana"):
        set_total(database, 1, 1e-6, Accounting.ZCDP)
    with database.write() as connection:
        budgets.withdraw(connection, OWNER, "ana")
    set_total(database, 1, 1e-6, Accounting.ZCDP)
    with pytest.raises(InvalidRequest, match="needs a delta"):
        enrol(database, "ben", 1)
