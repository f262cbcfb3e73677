"""The spending that the admin states, for when the later ledger is lost."""

from dataclasses import replace
from fractions import Fraction

from sqlalchemy import Connection

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.privacy.accounting import Account, Accounting, Cost, exact
from veilstat_server.auth.access import Caller
from veilstat_server.backup.schemas import Spending, StatedSpending
from veilstat_server.datasets.catalog import find_dataset
from veilstat_server.db.schema import new_id
from veilstat_server.ledger.accounts import all_accounts, fixed_terms
from veilstat_server.ledger.budgets import raise_spending
from veilstat_server.ledger.db import TOTAL
from veilstat_server.ledger.entries import Actor, append


def state_spending(
    connection: Connection, admin: Caller, name: str, spending: StatedSpending
) -> None:
    known = all_accounts(connection, name)
    if TOTAL not in known:
        if not _is_zero(spending):
            raise Conflict(
                f"{name!r} has no ledger here. Upload it and set its policy, with the privacy unit "
                "and accounting that it had, then state its spending. It stays on hold meanwhile."
            )
        return
    if (terms := fixed_terms(connection, name)) and terms.link:
        if not _is_zero(spending):
            raise Conflict(
                f"{name!r} is linked. Count its spending in that of the table at the end of its "
                "links, and state zero here."
            )
        return
    total = known.pop(TOTAL)
    added = raise_spending(connection, name, TOTAL, _stated(total, spending, ""), total.budget)
    for client in known.keys() | spending.clients.keys():
        account = known.get(client) or replace(total, spent=Cost())
        spent = account.spent + added
        if client in spending.clients:
            spent = _stated(account, spending.clients[client], f"clients.{client}.")
        raise_spending(connection, name, client, spent, total.budget)
    dataset = find_dataset(connection, name)
    actor = Actor(admin.name, name, dataset.id if dataset else "")
    append(connection, actor, "correction", "spending stated after a restore", added, new_id())


def _is_zero(spending: StatedSpending) -> bool:
    everyone = (spending, *spending.clients.values())
    return not any(stated.epsilon or stated.rho or stated.delta for stated in everyone)


def _stated(account: Account, stated: Spending, place: str) -> Cost:
    is_zcdp = account.accounting is Accounting.ZCDP
    unit, other = ("rho", "epsilon") if is_zcdp else ("epsilon", "rho")
    if getattr(stated, other) is not None:
        raise InvalidRequest(
            f"This dataset has {account.accounting} accounting. Give {unit}, and not {other}.",
            field=place + other,
        )
    spent, recorded_delta = account.spent, account.accountant.spent(account.spent).delta
    amount = _at_least(getattr(spent, unit), getattr(stated, unit), place + unit)
    delta = recorded_delta
    if account.budget.delta or stated.delta is not None:
        delta = _at_least(recorded_delta, stated.delta, place + "delta")
    if is_zcdp:  # half of the budget's delta is spent with the first charge
        selection_delta = max(delta - account.budget.delta / 2, spent.selection_delta)
        return replace(spent, rho=amount, selection_delta=selection_delta)
    return replace(spent, epsilon=amount, delta=delta)


def _at_least(recorded: Fraction, stated: float | None, field: str) -> Fraction:
    if stated is None or stated < float(recorded):
        raise InvalidRequest(
            f"Give {field}: all that was ever spent, at least the {float(recorded)!r} on record.",
            field=field,
        )
    return max(exact(stated), recorded)
