"""Reads accounts. Only `budgets` and `charges` write them."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from veilstat.privacy.accounting import Account, Accounting, Budget
from veilstat_server.ledger.db import TOTAL, accounts, cost_in, terms


@dataclass(frozen=True)
class ClientAccounts:
    """The accounts that one client's charges go to."""

    total: Account | None
    own: Account | None


WITH_TERMS = select(accounts, terms.c.accounting, terms.c.privacy_unit, terms.c.link).join(
    terms, terms.c.dataset == accounts.c.dataset
)
_ACCOUNTS = WITH_TERMS.where(accounts.c.dataset == bindparam("dataset"))
_TOTAL_AND_ONE = _ACCOUNTS.where(
    (accounts.c.client == TOTAL) | (accounts.c.client == bindparam("client"))
)


def client_accounts(connection: Connection, dataset: str, client: str) -> ClientAccounts:
    """`own` is None unless the client holds a budget now."""
    rows = connection.execute(_TOTAL_AND_ONE, {"dataset": dataset, "client": client}).all()
    total = next((_account(row) for row in rows if row.client == TOTAL), None)
    return ClientAccounts(total, next((_account(row) for row in rows if row.holder_id), None))


def fixed_terms(connection: Connection, dataset: str) -> Row[*tuple[Any, ...]] | None:
    """None unless the name has ever had a private policy."""
    return connection.execute(select(terms).filter_by(dataset=dataset)).first()


def budget_etag(connection: Connection, dataset: str, client: str) -> str | None:
    """None unless the client holds a budget now."""
    held = select(accounts.c.revision).where(accounts.c.holder_id.is_not(None))
    revision = connection.scalar(held.filter_by(dataset=dataset, client=client))
    return None if revision is None else f'"{revision}"'


def all_accounts(connection: Connection, dataset: str) -> dict[str, Account]:
    """By client, the total and withdrawn budgets included."""
    rows = connection.execute(_ACCOUNTS.order_by(accounts.c.client), {"dataset": dataset})
    return {row.client: _account(row) for row in rows}


def all_totals(connection: Connection) -> dict[str, Account]:
    """By the dataset's name, deleted datasets included."""
    rows = connection.execute(WITH_TERMS.where(accounts.c.client == TOTAL))
    return {row.dataset: _account(row) for row in rows}


def datasets_open_to(connection: Connection, client_id: str) -> list[str]:
    held = select(accounts.c.dataset).where(accounts.c.holder_id == client_id)
    return list(connection.scalars(held))


def _account(row: Row[*tuple[Any, ...]]) -> Account:
    return Account(
        row.client,
        row.holder_id,
        Accounting(row.accounting),
        Budget(row.budget_epsilon, row.budget_delta),
        cost_in(row),
    )
