"""Gives a restored service the people of a later access snapshot, with their roles.

Those who first came after the backup are made again, or a disabled one could return as a newcomer.
"""

from collections.abc import Callable

from sqlalchemy import Connection, delete, insert, select, update

from veilstat.privacy.accounting import Cost
from veilstat_server.auth.access_log import AccessChange
from veilstat_server.auth.db import clients, people
from veilstat_server.auth.people import admit_newcomers, find_person, free_name
from veilstat_server.backup.access_snapshot import AccessSnapshot, SavedPerson
from veilstat_server.ledger.accounts import all_accounts
from veilstat_server.ledger.budgets import raise_spending
from veilstat_server.ledger.db import accounts

_DECISIONS = AccessChange.ENABLE_CLIENT, AccessChange.REVOKE_KEY, AccessChange.SET_ROLE


def adopt_people(
    connection: Connection, later: AccessSnapshot, has_seen: Callable[..., bool]
) -> None:
    """`has_seen` tells what the admin has decided since the restore, which stays."""
    for client_id, saved in later.people.items():
        here = find_person(connection, saved.issuer, saved.subject)
        if here and here.id != client_id and not has_seen(*_DECISIONS, of=here.name):
            # Spending goes by name, and the person may have come back under another.
            connection.execute(delete(clients).filter_by(id=here.id))
            here = None
        name = here.name if here else free_name(connection, saved.name)
        if name != saved.name:
            _carry_spending(connection, saved.name, name)
        if here is None:
            _make_again(connection, client_id, name, saved, later.key_hashes[client_id])
        elif not has_seen(AccessChange.SET_ROLE, of=here.name):
            connection.execute(update(clients).filter_by(id=here.id).values(role=saved.role))
            this = update(people).filter_by(client_id=here.id)
            connection.execute(this.values(assigned_role=saved.assigned_role))
    if later.admits_newcomers:
        admit_newcomers(connection)


def _carry_spending(connection: Connection, old_name: str, name: str) -> None:
    """Otherwise a budget that is granted to the new name would be a fresh one."""
    for dataset in connection.scalars(select(accounts.c.dataset).filter_by(client=old_name)).all():
        known = all_accounts(connection, dataset)
        spent = known[old_name].spent + (known[name].spent if name in known else Cost())
        raise_spending(connection, dataset, name, spent, known[old_name].budget)


def _make_again(
    connection: Connection, client_id: str, name: str, saved: SavedPerson, key_hash: str | None
) -> None:
    client = saved.model_dump(include={"role", "created_at"})
    connection.execute(insert(clients).values(id=client_id, name=name, key_hash=key_hash, **client))
    person = saved.model_dump(include={"issuer", "subject", "assigned_role"})
    connection.execute(insert(people).values(client_id=client_id, **person))
