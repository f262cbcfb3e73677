"""Putting lost spending back, on both databases."""

import io
from contextlib import closing
from datetime import timedelta

import pytest

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.privacy.accounting import Accounting, Budget, exact
from veilstat.privacy.budgets import Balance
from veilstat_server.auth.access import Caller, Role
from veilstat_server.backup.ledger_file import read_ledger, write_ledger
from veilstat_server.backup.ledger_reconciliation import merge_ledger
from veilstat_server.backup.schemas import StatedSpending
from veilstat_server.backup.stated_spending import state_spending
from veilstat_server.db.database import Database
from veilstat_server.db.migrate import migrate
from veilstat_server.db.schema import now
from veilstat_server.ledger import budgets, holds
from veilstat_server.ledger.accounts import all_accounts
from veilstat_server.ledger.entries import Actor

ADMIN = Caller("id", "admin", Role.ADMIN)


def exported(database):
    file = io.BytesIO()
    with database.snapshot() as snapshot:
        write_ledger(snapshot, file)
    file.seek(0)
    return file


def test_zcdp_spending_is_stated_as_its_balance_shows_it(database):
    with database.write() as connection:
        with pytest.raises(Conflict, match="set its policy"):
            state_spending(connection, ADMIN, "people", StatedSpending(rho=0.01))
        actor, budget = Actor("admin", "people", "id"), Budget(exact(1), exact(1e-6))
        budgets.set_total(connection, actor, budget, accounting=Accounting.ZCDP, privacy_unit=None)
        for incomplete, field in (({"epsilon": 1}, "epsilon"), ({"rho": 0.01}, "delta")):
            with pytest.raises(InvalidRequest) as refusal:
                state_spending(connection, ADMIN, "people", StatedSpending(**incomplete))
            assert refusal.value.field == field
        stated = StatedSpending(
            rho=0.01, delta=7e-7, clients={"ana": {"rho": 0.004, "delta": 5e-7}}
        )
        state_spending(connection, ADMIN, "people", stated)
        balances = [Balance.of(account) for account in all_accounts(connection, "people").values()]
    assert [(b.rho_spent, b.delta_spent) for b in balances] == [(0.01, 7e-7), (0.004, 5e-7)]


def test_only_a_later_ledger_of_this_installation_is_taken(database, tmp_path):
    with closing(Database.in_file(tmp_path / "other")) as other:
        migrate(other)
        foreign = exported(other)
    earlier, since = exported(database), now() + timedelta(microseconds=1)
    with database.write() as connection:
        holds.place(connection, since)
    for file, fault in (
        (foreign, "another installation"),
        (earlier, "older"),
        (exported(database), "on hold"),
        (io.BytesIO(b"\xff not a ledger"), "Line 1"),
    ):
        with pytest.raises(InvalidRequest, match=fault), database.write() as connection:
            merge_ledger(connection, *read_ledger(file), since)
