"""Puts back spending that a restore has lost. Amounts only ever rise."""

from dataclasses import astuple

from sqlalchemy import Connection, insert, update

from veilstat.privacy.accounting import Budget, Cost
from veilstat_server.ledger.accounts import all_accounts
from veilstat_server.ledger.db import accounts


def raise_spending(
    connection: Connection, dataset: str, client: str, spent: Cost, budget_if_new: Budget
) -> Cost:
    """Returns what was added. A new account has no holder, so it gives nobody access."""
    account = all_accounts(connection, dataset).get(client)
    if account is None:
        limits = {"budget_epsilon": budget_if_new.epsilon, "budget_delta": budget_if_new.delta}
        connection.execute(
            insert(accounts).values(dataset=dataset, client=client, **limits, **vars(spent))
        )
        return spent
    amounts = zip(astuple(spent), astuple(account.spent), strict=True)
    added = Cost(*(max(new, old) - old for new, old in amounts))
    this = (accounts.c.dataset == dataset) & (accounts.c.client == client)
    connection.execute(update(accounts).where(this).values(vars(account.spent + added)))
    return added
