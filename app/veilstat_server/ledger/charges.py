"""The one way to spend a budget."""

from dataclasses import replace

from sqlalchemy import Connection, bindparam, update

from veilstat.core.errors import BudgetExhausted
from veilstat.privacy.accounting import ZERO, Account, Cost
from veilstat_server.ledger.accounts import client_accounts
from veilstat_server.ledger.db import accounts
from veilstat_server.ledger.entries import Actor, append
from veilstat_server.ledger.holds import refuse_if_held

_SET_SPENT = update(accounts).where(
    accounts.c.dataset == bindparam("of_dataset"), accounts.c.client == bindparam("of_client")
)


def charge(
    connection: Connection,
    actor: Actor,
    cost: Cost,
    *,
    is_owner: bool,
    kind: str,
    summary: str,
    release_id: str,
) -> None:
    """Adds `cost` to the client's account and to the dataset's total, or to neither.

    `connection` must be in a write transaction, which no other can overlap. Read no data until it
    has committed.
    """
    refuse_if_held(connection, actor.dataset)
    held = client_accounts(connection, actor.dataset, actor.client)
    if held.total is None or (held.own is None and not is_owner):
        raise BudgetExhausted("You hold no budget on this dataset. Ask its owner for one.")
    if held.own is not None and not held.own.covers(cost):
        raise BudgetExhausted(_shortfall("Your budget", held.own, cost))
    if not held.total.covers(cost):
        raise BudgetExhausted(
            _shortfall("The dataset's total budget", held.total, cost)
            if is_owner  # nobody else may learn what others have spent
            else "The dataset's total budget does not cover this. Ask its owner to raise it."
        )
    connection.execute(
        _SET_SPENT,
        [
            {"of_dataset": actor.dataset, "of_client": account.client} | vars(account.spent + cost)
            for account in (held.total, held.own)
            if account is not None
        ],
    )
    append(connection, actor, kind, summary, cost, release_id)


def _shortfall(whose: str, account: Account, cost: Cost) -> str:
    budget, after = account.budget, account.accountant.spent(account.spent + cost)
    advice = "Offer less, or have the owner raise the budget."
    if account.covers(replace(cost, delta=ZERO, selection_delta=ZERO)):
        advice = "There is enough epsilon, but too little delta is left."
    return (
        f"{whose} is epsilon {float(budget.epsilon):g} and delta {float(budget.delta):g}. This "
        f"would bring the spending to epsilon {float(after.epsilon):.12g} and delta "
        f"{float(after.delta):.12g}. {advice}"
    )
