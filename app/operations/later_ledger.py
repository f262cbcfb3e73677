"""Merges a later copy of the ledger into a restored one. Doing it twice adds nothing."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import BinaryIO

from sqlalchemy import Connection, delete, insert, select, update

from app.datasets.catalog import find_dataset
from app.db.pairing import lineage
from app.errors import Conflict, InvalidRequest
from app.ledger.accounts import all_accounts
from app.ledger.corrections import raise_spending
from app.ledger.tables import TOTAL, accounts, cost_in, entries, terms
from app.operations.ledger_file import IS_CHARGE, Header, SavedAccount, SavedCharge, read_ledger
from app.privacy.accounting import Accounting, Cost

_APPEND = insert(entries)


def merge_ledger(connection: Connection, file: BinaryIO, held_since: datetime) -> int:
    """Returns how many charges were added."""
    header, charges = read_ledger(file)
    _check_origin(connection, header, held_since)
    for saved in header.accounts:
        if saved.client == TOTAL:
            _adopt_terms(connection, saved)
    added, only_here = _merge_history(connection, charges)
    for saved in header.accounts:
        _adopt_zcdp_delta(connection, saved)
        spent = saved.cost + only_here[saved.dataset, saved.client]
        raise_spending(connection, saved.dataset, saved.client, spent, saved.budget)
    return added


def _check_origin(connection: Connection, header: Header, held_since: datetime) -> None:
    if header.lineage != lineage(connection):
        fault = "is from another installation"
    elif header.exported_at < held_since:
        fault = "is older than the state that was restored"
    elif header.on_hold:
        fault = "is from a service on hold, so it may lack charges itself"
    else:
        return
    raise InvalidRequest(
        f"This ledger {fault}. Export it from the database that was in use after the backup.",
        field="file",
    )


def _merge_history(
    connection: Connection, charges: Iterator[SavedCharge]
) -> tuple[int, dict[tuple[str, str], Cost]]:
    """Also returns, by account, what has been charged here that the file does not know of."""
    known = set(connection.scalars(select(entries.c.release_id).where(IS_CHARGE)))
    unseen, added = known.copy(), 0
    for charge in charges:
        unseen.discard(charge.release_id)
        if charge.release_id not in known:
            connection.execute(_APPEND, dict(charge))
            added += 1
    only_here: dict[tuple[str, str], Cost] = defaultdict(Cost)
    for row in connection.execute(select(entries).where(IS_CHARGE)) if unseen else ():
        if row.release_id in unseen:
            cost = cost_in(row)
            for client in (TOTAL, row.client):
                only_here[row.dataset, client] += cost
    return added, only_here


def _adopt_terms(connection: Connection, saved: SavedAccount) -> None:
    """Amounts only add up under one privacy unit and one kind of accounting."""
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


def _adopt_zcdp_delta(connection: Connection, saved: SavedAccount) -> None:
    """The first charge fixed it."""
    if saved.accounting is Accounting.ZCDP and saved.cost != Cost():
        this = (accounts.c.dataset == saved.dataset) & (accounts.c.client == saved.client)
        connection.execute(update(accounts).where(this).values(budget_delta=saved.budget_delta))
