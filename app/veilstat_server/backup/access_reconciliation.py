"""Applies a later access snapshot to a restored service: its keys, budgets and deletions.

What was made or decided here since the restore is newer than the file, and stays as it is.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, Table, delete, func, insert, select, update

from veilstat.core.errors import Conflict
from veilstat.privacy.policy import Rules
from veilstat_server.auth.access import Caller
from veilstat_server.auth.access_log import AccessChange, access_events
from veilstat_server.auth.db import clients
from veilstat_server.auth.keys import hash_key
from veilstat_server.backup.access_snapshot import AccessSnapshot
from veilstat_server.backup.ledger_file import LedgerHeader, SavedAccount, doubtful
from veilstat_server.backup.people_reconciliation import adopt_people
from veilstat_server.backup.recovery import PLACE_HOLD
from veilstat_server.datasets import db as tables
from veilstat_server.datasets.catalog import Dataset, all_datasets, all_versions
from veilstat_server.datasets.column_changes import restored_policy
from veilstat_server.datasets.deletion import drop_dataset, drop_versions
from veilstat_server.datasets.linking import check_policy_change
from veilstat_server.datasets.parts import PartChanges
from veilstat_server.datasets.policies import keep_policy, present_policy, set_policy_and_total
from veilstat_server.features.anonymize.db import masking_keys
from veilstat_server.features.ldp import registry, windows
from veilstat_server.features.ldp.db import collections, report_keys
from veilstat_server.ledger import budgets
from veilstat_server.ledger.db import TOTAL
from veilstat_server.ledger.owners import set_owner
from veilstat_server.settings import Settings


@dataclass(frozen=True)
class _Restore:
    at: datetime
    acts_since: set[tuple[str, str | None, str | None]]
    """Each one's action, dataset and subject."""

    def has_seen(
        self, *actions: AccessChange, dataset: str | None = None, of: str | None = None
    ) -> bool:
        return any((action, dataset, of) in self.acts_since for action in actions)

    def revived(self, connection: Connection, table: Table) -> dict[str, str]:
        """Names by id."""
        older = select(table.c.id, table.c.name).where(table.c.created_at < self.at)
        return {row.id: row.name for row in connection.execute(older)}


def reconcile_access(
    connection: Connection, parts: PartChanges, admin: Caller, header: LedgerHeader
) -> None:
    later = header.access
    restore = _find_restore(connection, later)
    _adopt_clients(connection, restore, later)
    adopt_people(connection, later, restore.has_seen)
    _adopt_collections(connection, parts.settings, restore, later)
    _adopt_masking_keys(connection, restore, later)
    revived = restore.revived(connection, tables.datasets)
    accounts: dict[str, dict[str, SavedAccount]] = defaultdict(dict)
    for account in header.accounts:
        accounts[account.dataset][account.client] = account
    for dataset in all_datasets(connection):
        if saved := later.datasets.get(dataset.id):
            _adopt_rows(connection, parts, admin, restore, dataset, saved.rows)
            if dataset.policy_id and saved.rules:
                own = accounts[dataset.name]
                _adopt_policy(connection, admin, restore, dataset, saved.rules, own)
        elif dataset.id in revived:
            drop_dataset(connection, parts, admin, dataset)
    _adopt_name_owners(connection, restore, later)


def _find_restore(connection: Connection, later: AccessSnapshot) -> _Restore:
    """The two states parted at the first hold that the other one does not know of."""
    at = access_events.c.at
    holds = select(func.min(at)).where(access_events.c.action == PLACE_HOLD)
    parted = connection.scalar(
        holds.where(at > later.last_hold_at) if later.last_hold_at else holds
    )
    if parted is None:
        raise doubtful("is from a service that was restored later than this one")
    last_shared = connection.scalar(select(func.max(at)).where(at < parted))
    if last_shared and (later.last_act_at is None or later.last_act_at < last_shared):
        raise doubtful("is older than the state that was restored")
    acts = connection.execute(select(access_events).where(at > parted))
    return _Restore(parted, {(act.action, act.dataset, act.subject) for act in acts})


def _adopt_clients(connection: Connection, restore: _Restore, later: AccessSnapshot) -> None:
    for client_id, name in restore.revived(connection, clients).items():
        this = clients.c.id == client_id
        if client_id not in later.key_hashes:
            connection.execute(delete(clients).where(this))
        elif not restore.has_seen(AccessChange.ROTATE_KEY, AccessChange.REVOKE_KEY, of=name):
            shut_out = update(clients).where(this, clients.c.key_hash.is_(None))
            connection.execute(shut_out.values(key_hash=later.key_hashes[client_id]))


def _adopt_collections(
    connection: Connection, settings: Settings, restore: _Restore, later: AccessSnapshot
) -> None:
    for collection_id, name in restore.revived(connection, collections).items():
        this, saved = collections.c.id == collection_id, later.collections.get(collection_id)
        if saved is None:
            registry.remove(connection, settings, collection_id)
            continue
        for window, drop_id in saved.drop_ids.items():
            windows.drop(connection, collection_id, window, drop_id)
        if not restore.has_seen(AccessChange.CHANGE_COLLECTION, of=name):
            connection.execute(
                update(collections).where(this).values(closed=saved.closed, tickets=saved.tickets)
            )
        if not restore.has_seen(AccessChange.ROTATE_TICKET_KEY, of=name):
            # The file holds no secrets, so a key that was replaced can only be ended.
            key = connection.scalar(select(collections.c.ticket_key).where(this))
            if key and hash_key(key) != saved.ticket_key_hash:
                connection.execute(update(collections).where(this).values(ticket_key=None))
        if not restore.has_seen(AccessChange.ROTATE_REPORT_KEY, of=name):
            own = report_keys.c.collection_id == collection_id
            connection.execute(delete(report_keys).where(own))
            add = insert(report_keys).values(collection_id=collection_id, busy_until=0)
            for key_hash, expires_at in saved.key_expiries.items():
                connection.execute(add.values(key_hash=key_hash, expires_at=expires_at))


def _adopt_masking_keys(connection: Connection, restore: _Restore, later: AccessSnapshot) -> None:
    key, kept = masking_keys.c, set(later.masking_keys)
    revived = select(key.owner_id, key.name, key.created_at).where(key.created_at < restore.at)
    for owner_id, name, created_at in connection.execute(revived).all():
        if (owner_id, name, created_at) not in kept:
            connection.execute(
                delete(masking_keys).where(key.owner_id == owner_id, key.name == name)
            )


def _adopt_name_owners(connection: Connection, restore: _Restore, later: AccessSnapshot) -> None:
    in_use = set(connection.scalars(select(tables.datasets.c.name)))
    for name, owner_id in later.name_owners.items():
        if name not in in_use and not restore.has_seen(AccessChange.HAND_ON_NAME, dataset=name):
            set_owner(connection, name, owner_id)


def _adopt_rows(
    connection: Connection,
    parts: PartChanges,
    admin: Caller,
    restore: _Restore,
    dataset: Dataset,
    later_rows: dict[str, int],
) -> None:
    version = tables.versions.c
    older = select(version.id).where(
        version.dataset_id == dataset.id, version.created_at < restore.at
    )
    deleted = set(connection.scalars(older)) - later_rows.keys()
    if dataset.latest.id in deleted:
        raise Conflict(
            f"Version {dataset.latest.number} of {dataset.name!r} was deleted after the backup, "
            "and is the latest here. Upload its current rows, or delete the dataset, then send "
            "the ledger again."
        )
    found = all_versions(connection, dataset)
    for each in found:
        if (erased := each.rows - later_rows.get(each.id, each.rows)) > 0:
            raise Conflict(
                f"Rows were erased from {dataset.name!r} after the backup, and version "
                f"{each.number} still has {erased:,} of them. Repeat the erasures, or delete the "
                "dataset, then send the ledger again."
            )
    numbers = {each.number for each in found if each.id in deleted}
    drop_versions(connection, parts, admin, dataset, numbers)


def _adopt_policy(
    connection: Connection,
    admin: Caller,
    restore: _Restore,
    dataset: Dataset,
    rules: Rules,
    accounts: dict[str, SavedAccount],
) -> None:
    actor, present = dataset.actor(admin), present_policy(connection, dataset)
    if not restore.has_seen(AccessChange.SET_POLICY, dataset=dataset.name):
        policy = restored_policy(rules, dataset)
        if rules.link != present.rules.link or rules.public > present.rules.public:
            raise Conflict(
                f"The link of {dataset.name!r} changed after the backup. Set its policy to match, "
                "then send the ledger again."
            )
        check_policy_change(connection, dataset, policy)
        if not (rules.link or rules.public):
            total = accounts[TOTAL]
            set_policy_and_total(connection, admin, dataset, policy, total.budget, total.accounting)
        elif policy != present:
            keep_policy(connection, dataset, present, policy)
    if dataset.root:
        return
    for name, account in accounts.items():
        holder_id = connection.scalar(select(clients.c.id).where(clients.c.id == account.holder_id))
        is_decided = restore.has_seen(
            AccessChange.SET_BUDGET, AccessChange.WITHDRAW_BUDGET, dataset=dataset.name, of=name
        )
        if holder_id and not is_decided:
            budgets.grant(connection, actor, name, holder_id, account.budget)
