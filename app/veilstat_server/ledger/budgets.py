"""Sets budgets, and puts back spending that a restore has lost. Nothing here lowers spending."""

import json
from dataclasses import astuple
from fractions import Fraction

from sqlalchemy import Connection, insert, select, update

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.privacy.accounting import Account, Accounting, Budget, Cost
from veilstat_server.ledger.accounts import all_accounts, fixed_terms
from veilstat_server.ledger.db import TOTAL, accounts, terms
from veilstat_server.ledger.entries import Actor, append

_NEXT_REVISION = accounts.c.revision + 1


def set_total(
    connection: Connection,
    actor: Actor,
    budget: Budget,
    *,
    accounting: Accounting,
    privacy_unit: str | None,
) -> None:
    """The first charge fixes the privacy unit and the accounting: they give amounts a meaning."""
    _change_link(connection, actor.dataset, None)
    existing = all_accounts(connection, actor.dataset)
    total = existing.get(TOTAL)
    these_terms = terms.c.dataset == actor.dataset
    wanted = {"accounting": accounting, "privacy_unit": privacy_unit}
    if total is None:
        connection.execute(insert(terms).values(dataset=actor.dataset, **wanted))
    elif total.spent == Cost():
        connection.execute(update(terms).where(these_terms).values(wanted))
    else:
        fixed = connection.execute(select(terms).where(these_terms)).mappings().one()
        for name, value in wanted.items():
            if fixed[name] != value:
                raise Conflict(
                    f"Charges to {actor.dataset!r} were made with {name} set to "
                    f"{fixed[name] or 'null'}, so that cannot change.",
                    field=name,
                )
    _save(connection, actor, TOTAL, None, budget, accounting, total)
    without_delta = [a.client for a in existing.values() if a.holder_id and not a.budget.delta]
    if accounting is Accounting.ZCDP and without_delta:
        raise Conflict(f"Under zcdp every budget needs a delta. Give {without_delta[0]} one first.")


def set_link(connection: Connection, actor: Actor, link: str, accounting: Accounting) -> None:
    """The name keeps an account with no budget, which says for good that it was private."""
    nothing = Budget(Fraction(0), Fraction(0))
    if fixed_terms(connection, actor.dataset) is None:
        connection.execute(insert(terms).values(dataset=actor.dataset, accounting=accounting))
        _open_account(connection, actor.dataset, TOTAL, nothing)
    _change_link(connection, actor.dataset, link)
    withdraw(connection, actor)


def carry_over(connection: Connection, actor: Actor, root: Actor) -> None:
    """Adds what was spent under a name to the accounts of the root that it is linked to."""
    before = all_accounts(connection, root.dataset)
    spending = all_accounts(connection, actor.dataset)
    for client, account in spending.items():
        spent = account.spent + (before[client].spent if client in before else Cost())
        raise_spending(connection, root.dataset, client, spent, account.budget)
    summary = f"spent on {actor.dataset} before it was linked"
    append(connection, root, "link", summary, spending[TOTAL].spent)


def _change_link(connection: Connection, dataset: str, link: str | None) -> None:
    fixed = fixed_terms(connection, dataset)
    if fixed is None or fixed.link == link:
        return
    if fixed.link is not None:
        root = json.loads(fixed.link)["root"]
        if all_accounts(connection, root)[TOTAL].spent != Cost():
            raise Conflict(
                f"Charges to {root!r} have fixed the link of {dataset!r} as {fixed.link}.",
                field="link",
            )
    connection.execute(update(terms).filter_by(dataset=dataset).values(link=link))


def grant(
    connection: Connection, actor: Actor, client: str, holder_id: str, budget: Budget
) -> None:
    """The dataset's total must have been set."""
    existing = all_accounts(connection, actor.dataset)
    accounting = existing[TOTAL].accounting
    _save(connection, actor, client, holder_id, budget, accounting, existing.get(client))


def withdraw(connection: Connection, actor: Actor, client: str | None = None) -> None:
    """Takes one client's budget away, or every client's."""
    held = [accounts.c.dataset == actor.dataset, accounts.c.holder_id.is_not(None)]
    if client is not None:
        held.append(accounts.c.client == client)
    withdrawal = update(accounts).where(*held).values(holder_id=None, revision=_NEXT_REVISION)
    if connection.execute(withdrawal).rowcount:
        append(connection, actor, "budget", f"{client or 'every client'}: withdrawn", Cost())


def raise_spending(
    connection: Connection, dataset: str, client: str, spent: Cost, budget_if_new: Budget
) -> Cost:
    """Returns what was added. A new account has no holder, so it gives nobody access."""
    account = all_accounts(connection, dataset).get(client)
    if account is None:
        _open_account(connection, dataset, client, budget_if_new)
    before = account.spent if account else Cost()
    amounts = zip(astuple(spent), astuple(before), strict=True)
    added = Cost(*(max(new, old) - old for new, old in amounts))
    this = update(accounts).filter_by(dataset=dataset, client=client)
    connection.execute(this.values(vars(before + added)))
    return added


def _open_account(connection: Connection, dataset: str, client: str, budget: Budget) -> None:
    limits = {"budget_epsilon": budget.epsilon, "budget_delta": budget.delta}
    connection.execute(
        insert(accounts).values(dataset=dataset, client=client, **limits, **vars(Cost()))
    )


def _save(
    connection: Connection,
    actor: Actor,
    client: str,
    holder_id: str | None,
    budget: Budget,
    accounting: Accounting,
    previous: Account | None,
) -> None:
    if accounting is Accounting.ZCDP:
        _check_zcdp_delta(budget, previous)
    if previous and (previous.holder_id, previous.budget) == (holder_id, budget):
        return
    if previous is None:
        _open_account(connection, actor.dataset, client, budget)
    limits = {"budget_epsilon": budget.epsilon, "budget_delta": budget.delta}
    this = update(accounts).filter_by(dataset=actor.dataset, client=client)
    connection.execute(this.values(holder_id=holder_id, revision=_NEXT_REVISION, **limits))
    amounts = f"epsilon {float(budget.epsilon):g}, delta {float(budget.delta):g}"
    append(connection, actor, "budget", f"{client or 'all clients together'}: {amounts}", Cost())


def _check_zcdp_delta(budget: Budget, previous: Account | None) -> None:
    if previous is not None and previous.spent != Cost() and previous.budget.delta != budget.delta:
        raise Conflict(
            f"A charged zcdp budget keeps its delta of {float(previous.budget.delta):g}.",
            field="delta",
        )
    if budget.delta == 0:
        raise InvalidRequest("A zcdp budget needs a delta, such as 1e-6.", field="delta")
