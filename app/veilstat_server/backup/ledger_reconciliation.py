"""Merges a later copy of the ledger into a restored one. Doing it twice adds nothing."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select, update

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.privacy.accounting import Accounting, Cost
from veilstat_server.backup.ledger_file import (
    EXPORT,
    IS_CHARGE,
    LedgerHeader,
    SavedAccount,
    SavedCharge,
    doubtful,
)
from veilstat_server.datasets.catalog import find_dataset
from veilstat_server.db.pairing import lineage
from veilstat_server.ledger.accounts import all_accounts, fixed_terms
from veilstat_server.ledger.budgets import raise_spending
from veilstat_server.ledger.db import TOTAL, accounts, entries, terms

_APPEND = insert(entries)


def merge_ledger(
    connection: Connection,
    header: LedgerHeader,
    charges: Iterator[SavedCharge],
    held_since: datetime,
    *,
    must_be_last: bool = True,
) -> int:
    """Returns how many charges were added. Only a file that can be the last may end a hold."""
    if header.lineage != lineage(connection):
        raise InvalidRequest(f"This ledger is from another installation. {EXPORT}", field="file")
    for saved in header.accounts:
        if saved.client == TOTAL:
            _adopt_terms(connection, saved)
            _adopt_link(connection, saved)
    added, unlisted = _merge_history(connection, charges)
    if must_be_last and (doubt := _why_not_last(header, unlisted, held_since)):
        raise doubtful(doubt)
    only_here: dict[tuple[str, str], Cost] = defaultdict(Cost)
    for charge in unlisted:
        for client in (TOTAL, charge.client):
            only_here[charge.dataset, client] += charge.cost
    for saved in header.accounts:
        _adopt_zcdp_delta(connection, saved)
        spent = saved.cost + only_here[saved.dataset, saved.client]
        raise_spending(connection, saved.dataset, saved.client, spent, saved.budget)
    return added


def _why_not_last(
    header: LedgerHeader, unlisted: list[SavedCharge], held_since: datetime
) -> str | None:
    # An old copy of the database can be exported at any time. What it lacks gives it away.
    if header.exported_at < held_since or any(charge.at <= held_since for charge in unlisted):
        return "is older than the state that was restored"
    if header.on_hold:
        return "is from a service on hold"
    if header.in_use:
        return "was exported while its service was running"
    return None


def _merge_history(
    connection: Connection, charges: Iterator[SavedCharge]
) -> tuple[int, list[SavedCharge]]:
    """Also returns the charges here that the file does not list."""
    known = set(connection.scalars(select(entries.c.release_id).where(IS_CHARGE)))
    unseen, added = known.copy(), 0
    for charge in charges:
        unseen.discard(charge.release_id)
        if charge.release_id not in known:
            connection.execute(_APPEND, dict(charge))
            added += 1
    rows = connection.execute(select(entries).where(IS_CHARGE)).mappings() if unseen else ()
    return added, [SavedCharge(**row) for row in rows if row.release_id in unseen]


def _adopt_terms(connection: Connection, saved: SavedAccount) -> None:
    """Amounts only compose under one privacy unit and one kind of accounting."""
    wanted = {"accounting": saved.accounting, "privacy_unit": saved.privacy_unit}
    these = terms.c.dataset == saved.dataset
    own = connection.execute(select(terms.c.accounting, terms.c.privacy_unit).where(these)).first()
    if own is not None:
        if dict(own._mapping) == wanted or saved.cost == Cost():
            return
        dataset = find_dataset(connection, saved.dataset)
        is_charged = all_accounts(connection, saved.dataset)[TOTAL].spent != Cost()
        if is_charged or (dataset and dataset.policy_id):
            raise Conflict(
                f"Later charges to {saved.dataset!r} were made with {saved.accounting} accounting "
                f"and the privacy unit {saved.privacy_unit or 'null'}. Set its policy to match, "
                "then send the ledger again."
            )
        connection.execute(delete(terms).where(these))
    connection.execute(insert(terms).values(dataset=saved.dataset, **wanted))


def _adopt_link(connection: Connection, saved: SavedAccount) -> None:
    """A link says under which name a table's spending is kept."""
    own = fixed_terms(connection, saved.dataset)
    if own is None or own.link == saved.link or (saved.link is None and saved.cost == Cost()):
        return
    if (dataset := find_dataset(connection, saved.dataset)) and dataset.policy_id:
        raise Conflict(
            f"After the backup, the link of {saved.dataset!r} was {saved.link or 'null'}. Set its "
            "policy to match, or delete the dataset, then send the ledger again."
        )
    connection.execute(update(terms).filter_by(dataset=saved.dataset).values(link=saved.link))


def _adopt_zcdp_delta(connection: Connection, saved: SavedAccount) -> None:
    """A zCDP budget's delta is fixed by its first charge, which may be in the file alone."""
    if saved.accounting is Accounting.ZCDP and saved.cost != Cost():
        this = (accounts.c.dataset == saved.dataset) & (accounts.c.client == saved.client)
        connection.execute(update(accounts).where(this).values(budget_delta=saved.budget_delta))
