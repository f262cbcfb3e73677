"""A dataset's budgets and ledger, and the access log."""

from datetime import datetime

from fastapi import Response
from sqlalchemy import Connection, select

from veilstat.core.errors import Conflict, InvalidRequest, NotFound
from veilstat.core.models import Name, ResponseBody
from veilstat.privacy.budgets import Balance, Balances, BudgetBody
from veilstat_server.auth.access import Caller, CallerDep, Role, closed_router
from veilstat_server.auth.access_log import AccessChange, access_events, record
from veilstat_server.auth.registry import find_client
from veilstat_server.datasets.catalog import Dataset, find_dataset, known_dataset, owned_dataset
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.policies import required_policy_id
from veilstat_server.http.dependencies import DatabaseDep
from veilstat_server.http.paging import PageDep
from veilstat_server.http.preconditions import PreconditionFailed, PreconditionsDep, send_etag
from veilstat_server.http.problems import documented
from veilstat_server.ledger import budgets
from veilstat_server.ledger.accounts import all_accounts, budget_etag, client_accounts
from veilstat_server.ledger.db import TOTAL, entries

router = closed_router("budgets")


class Entry(ResponseBody):
    id: int
    at: datetime
    client: str
    """Who was charged, or who changed a budget."""
    kind: str
    """`budget` for a change of budget, which costs nothing. Otherwise the kind of release, or
    `correction` for spending that the admin stated after a restore, or `link` for what a table
    had spent when it was linked."""
    summary: str
    """What was asked or changed."""
    release_id: str | None
    epsilon: float
    delta: float
    rho: float


class Ledger(ResponseBody):
    entries: list[Entry]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""


class AccessEvent(ResponseBody):
    id: int
    at: datetime
    actor: str
    action: str
    dataset: str | None
    detail: str


class AccessLog(ResponseBody):
    events: list[AccessEvent]
    """Newest first."""
    next: int | None
    """Pass as `before` for the next page."""


@router.put("/datasets/{name}/budgets/{client}", responses=documented(Conflict, PreconditionFailed))
def set_budget(
    name: Name,
    client: Name,
    body: BudgetBody,
    caller: CallerDep,
    database: DatabaseDep,
    preconditions: PreconditionsDep,
    response: Response,
) -> Balance:
    """Grant a client a budget, or replace it. What it has spent stays spent."""
    with database.write() as connection:
        dataset = owned_dataset(connection, caller, name)
        required_policy_id(dataset)
        _require_own_budget(dataset)
        holder = find_client(connection, client)
        if holder.role is Role.AUDITOR:
            raise InvalidRequest("An auditor cannot hold a budget. Create an analyst for that.")
        preconditions.check(budget_etag(connection, name, client), f"The budget of {client!r}")
        budgets.grant(connection, dataset.actor(caller), client, holder.id, body.exact())
        detail = f"{client}: epsilon {body.epsilon:g}, delta {body.delta:g}"
        record(
            connection,
            actor=caller.name,
            action=AccessChange.SET_BUDGET,
            dataset=name,
            subject=client,
            detail=detail,
        )
        send_etag(response, budget_etag(connection, name, client))
        return _balance(connection, name, client)


@router.get("/datasets/{name}/budgets/{client}")
def get_budget(
    name: Name, client: Name, caller: CallerDep, database: DatabaseDep, response: Response
) -> Balance:
    """A client's budget and spending, with an `ETag`. An analyst may read only its own."""
    with database.snapshot() as connection:
        name = known_dataset(connection, caller, name)[0].ledger_name
        if client != caller.name and caller.role is not Role.AUDITOR:
            owned_dataset(connection, caller, name)
        send_etag(response, budget_etag(connection, name, client))
        return _balance(connection, name, client)


@router.delete(
    "/datasets/{name}/budgets/{client}", responses=documented(Conflict, PreconditionFailed)
)
def withdraw_budget(
    name: Name,
    client: Name,
    caller: CallerDep,
    database: DatabaseDep,
    preconditions: PreconditionsDep,
) -> Balance:
    """Take a client's access to the dataset away. What it has spent stays spent."""
    with database.write() as connection:
        dataset = owned_dataset(connection, caller, name)
        _require_own_budget(dataset)
        balance = _balance(connection, name, client)
        preconditions.check(budget_etag(connection, name, client), f"The budget of {client!r}")
        budgets.withdraw(connection, dataset.actor(caller), client)
        record(
            connection,
            actor=caller.name,
            action=AccessChange.WITHDRAW_BUDGET,
            dataset=name,
            subject=client,
            detail=client,
        )
    return balance


@router.get("/datasets/{name}/budgets")
def list_budgets(name: Name, caller: CallerDep, database: DatabaseDep) -> Balances:
    """The total and every client's budget, for the owner and auditors."""
    with database.read() as connection:
        if not _oversees(caller):
            owned_dataset(connection, caller, name)
        accounts = all_accounts(connection, _ledger_name(connection, name))
    if not accounts:
        raise _no_ledger(name)
    return Balances(
        total=Balance.of(accounts[TOTAL]),
        budgets=[Balance.of(account) for account in accounts.values() if account.holder_id],
    )


@router.get("/datasets/{name}/ledger")
def get_ledger(
    name: Name, caller: CallerDep, database: DatabaseDep, page: PageDep, client: Name | None = None
) -> Ledger:
    """Every charge and change of budget. The admin and auditors can read it after deletion too."""
    with database.read() as connection:
        own_id = None
        if not _oversees(caller):
            name = owned_dataset(connection, caller, name).ledger_name
            own_id = owned_dataset(connection, caller, name).id
        elif not all_accounts(connection, name := _ledger_name(connection, name)):
            raise _no_ledger(name)
        history = select(entries).where(entries.c.dataset == name)
        if client is not None:
            history = history.where(entries.c.client == client)
        rows, following = page.fetch(connection, history, entries.c.id)
    shown = [Entry(**row) for row in rows]
    for entry, row in zip(shown, rows, strict=True):
        if own_id not in (None, row["dataset_id"]):  # that dataset may have had another owner
            entry.summary = "(on an earlier dataset of this name)"
    return Ledger(entries=shown, next=following)


@router.get("/access-log")
def get_access_log(
    caller: CallerDep, database: DatabaseDep, page: PageDep, dataset: Name | None = None
) -> AccessLog:
    """Uploads, changes and downloads of exact results. A curator sees those on its own datasets."""
    caller.require(Role.AUDITOR, Role.CURATOR)
    events = select(access_events)
    if dataset is not None:
        events = events.where(access_events.c.dataset == dataset)
    if not _oversees(caller):
        events = events.join(datasets, datasets.c.name == access_events.c.dataset).where(
            datasets.c.owner_id == caller.id, access_events.c.at >= datasets.c.created_at
        )
    with database.read() as connection:
        rows, following = page.fetch(connection, events, access_events.c.id)
    return AccessLog(events=[AccessEvent(**row) for row in rows], next=following)


def _require_own_budget(dataset: Dataset) -> None:
    if dataset.is_public:
        raise Conflict(f"{dataset.name!r} is public: a budget on any of your datasets opens it.")
    if dataset.root:
        raise Conflict(
            f"{dataset.name!r} shares the budgets of {dataset.root!r}. Change them there, for all "
            "the tables that are linked to it."
        )


def _ledger_name(connection: Connection, name: str) -> str:
    dataset = find_dataset(connection, name)
    return dataset.ledger_name if dataset else name


def _oversees(caller: Caller) -> bool:
    return caller.role in (Role.ADMIN, Role.AUDITOR)


def _no_ledger(name: str) -> NotFound:
    return NotFound(f"{name!r} has no ledger. A ledger starts when a dataset gets its policy.")


def _balance(connection: Connection, dataset: str, client: str) -> Balance:
    account = client_accounts(connection, dataset, client).own
    if account is None:
        raise NotFound(
            f"{client!r} holds no budget on {dataset!r}. The owner needs none: its releases are "
            f"charged to the total, at /v1/datasets/{dataset}/budgets."
        )
    return Balance.of(account)
