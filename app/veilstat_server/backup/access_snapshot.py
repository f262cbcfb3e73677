"""Who may get in and which data is kept, as the ledger's file carries it to a restored service."""

from collections import defaultdict
from datetime import datetime
from typing import Self

from pydantic import AwareDatetime, BaseModel
from sqlalchemy import Connection, func, select

from veilstat.privacy.policy import Rules
from veilstat_server.auth.access_log import access_events
from veilstat_server.auth.callers import Role
from veilstat_server.auth.db import clients
from veilstat_server.auth.keys import hash_key
from veilstat_server.auth.people import WITH_CLIENTS, admits_newcomers
from veilstat_server.backup.recovery import PLACE_HOLD
from veilstat_server.datasets.catalog import all_datasets, all_versions
from veilstat_server.datasets.policies import present_policy
from veilstat_server.features.anonymize.db import masking_keys
from veilstat_server.features.ldp.db import collections, dropped_windows, report_keys
from veilstat_server.ledger.owners import name_owners


class SavedPerson(BaseModel):
    name: str
    issuer: str
    subject: str
    role: Role
    assigned_role: Role | None
    created_at: AwareDatetime


class SavedDataset(BaseModel):
    rules: Rules | None
    rows: dict[str, int]
    """By version id. Only an erasure changes a version's rows, and who was erased is not kept."""


class SavedCollection(BaseModel):
    closed: bool
    key_expiries: dict[str, AwareDatetime | None]
    """By the report key's hash."""
    tickets: bool = False
    ticket_key_hash: str | None = None
    drop_ids: dict[int, str] = {}
    """By the start of the window that was dropped."""


class AccessSnapshot(BaseModel):
    """Everything is listed by its id, which a name that is made again does not inherit."""

    last_act_at: AwareDatetime | None
    last_hold_at: AwareDatetime | None
    key_hashes: dict[str, str | None]
    people: dict[str, SavedPerson] = {}
    admits_newcomers: bool = True
    datasets: dict[str, SavedDataset]
    collections: dict[str, SavedCollection]
    masking_keys: list[tuple[str, str, AwareDatetime]]
    name_owners: dict[str, str | None] = {}

    @classmethod
    def read(cls, connection: Connection) -> Self:
        last = select(func.max(access_events.c.at))
        expiries: dict[str, dict[str, datetime | None]] = defaultdict(dict)
        for key in connection.execute(select(report_keys)):
            expiries[key.collection_id][key.key_hash] = key.expires_at
        drop_ids: dict[str, dict[int, str]] = defaultdict(dict)
        for drop in connection.execute(select(dropped_windows)):
            drop_ids[drop.collection_id][drop.window_start] = drop.drop_id
        return cls(
            last_act_at=connection.scalar(last),
            last_hold_at=connection.scalar(last.where(access_events.c.action == PLACE_HOLD)),
            key_hashes={row.id: row.key_hash for row in connection.execute(select(clients))},
            people={
                row["id"]: SavedPerson(**row) for row in connection.execute(WITH_CLIENTS).mappings()
            },
            admits_newcomers=admits_newcomers(connection),
            datasets={
                dataset.id: SavedDataset(
                    rules=present_policy(connection, dataset).rules if dataset.policy_id else None,
                    rows={each.id: each.rows for each in all_versions(connection, dataset)},
                )
                for dataset in all_datasets(connection)
            },
            collections={
                row.id: SavedCollection(
                    closed=row.closed,
                    key_expiries=expiries[row.id],
                    tickets=row.tickets,
                    ticket_key_hash=row.ticket_key and hash_key(row.ticket_key),
                    drop_ids=drop_ids[row.id],
                )
                for row in connection.execute(select(collections))
            },
            masking_keys=[
                (row.owner_id, row.name, row.created_at)
                for row in connection.execute(select(masking_keys))
            ],
            name_owners=name_owners(connection),
        )
