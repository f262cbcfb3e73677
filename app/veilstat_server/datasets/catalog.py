"""Finds datasets and their versions, for those who may know of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, String, bindparam, cast, or_, select

from veilstat.core.columns import Column
from veilstat.core.errors import Forbidden, NotFound
from veilstat.core.models import is_name
from veilstat.engines.abilities import EngineKind
from veilstat.engines.spark.locations import Location
from veilstat_server.auth.access import Caller, Role, confirm_key
from veilstat_server.datasets.db import datasets, versions
from veilstat_server.jobs.kinds import JobSource
from veilstat_server.ledger.accounts import ClientAccounts, client_accounts, datasets_open_to
from veilstat_server.ledger.entries import Actor


@dataclass(frozen=True)
class Version:
    id: str
    number: int
    columns: tuple[Column, ...]
    parts: tuple[str, ...]
    """The ids of the files that hold its rows, in order."""
    rows: int
    """Of a registered table, as counted when this version began. Nothing may rest on it."""
    location: Location | None = None
    """Where the rows are on Spark, in which case there are no parts."""
    last_part_rows: int | None = None
    """How many rows of its last file are its own, if later versions' rows follow them there."""
    previous: int | None = None
    """The number of the version whose rows it began with. None if a file replaced them all."""
    undoes: int | None = None
    """The number of the append whose rows it leaves out."""

    @property
    def engine(self) -> EngineKind:
        return EngineKind.DUCKDB if self.location is None else EngineKind.SPARK


@dataclass(frozen=True)
class Dataset:
    id: str
    name: str
    owner_id: str
    policy_id: str | None
    latest: Version
    next_version: int
    """The number that the next version takes."""
    policy_revision: int
    public_revision: int
    """How often the policy has changed, and how often the part that analysts see has."""
    withheld: tuple[str, ...]
    """The columns that were added under a policy, and that none has opened to analysts yet."""
    parent: str | None
    root: str | None
    """If it is linked: the table that it links to, and the one whose unit and budget it shares."""
    is_public: bool

    @property
    def ledger_name(self) -> str:
        return self.root or self.name

    def source(self, version: Version | None = None) -> JobSource:
        """What a job that reads this version, or the latest, must name."""
        version = version or self.latest
        return JobSource(self.name, self.id, version.id, version.engine)

    def actor(self, caller: Caller) -> Actor:
        return Actor(caller.name, self.name, self.id)


_COLUMNS = TypeAdapter(tuple[Column, ...])
_WITH_LATEST = select(
    versions,
    *datasets.c["name", "owner_id", "policy_id", "withheld", "parent", "root", "is_public"],
    *datasets.c["reserved_version", "policy_revision", "public_revision"],
).join_from(
    datasets,
    versions,
    (versions.c.dataset_id == datasets.c.id) & (versions.c.number == datasets.c.latest_version),
)
_BY_NAME = _WITH_LATEST.where(datasets.c.name == bindparam("name"))


def find_dataset(connection: Connection, name: str) -> Dataset | None:
    """Checks no permission. Routes use `known_dataset` or `owned_dataset`."""
    row = connection.execute(_BY_NAME, {"name": name}).first()
    return None if row is None else _dataset(row)


def all_datasets(connection: Connection) -> list[Dataset]:
    return [_dataset(row) for row in connection.execute(_WITH_LATEST.order_by(datasets.c.name))]


def known_dataset(
    connection: Connection, caller: Caller, name: str
) -> tuple[Dataset, ClientAccounts]:
    """For its owner, auditors and those who hold a budget on it. To others it does not exist.

    The key is checked again, since a request may have waited long since it was admitted.
    """
    confirm_key(connection, caller)
    if is_name(name) and (dataset := find_dataset(connection, name)):
        held = client_accounts(connection, dataset.ledger_name, caller.name)
        holds_budget = held.own is not None and held.own.holder_id == caller.id
        if holds_budget or caller.owns(dataset.owner_id) or caller.role is Role.AUDITOR:
            return dataset, held
        if dataset.is_public and dataset.owner_id in granting_owners(connection, caller):
            return dataset, held
    raise NotFound(
        f"There is no dataset {name!r} that you own or hold a budget on. "
        "GET /v1/datasets lists those."
    )


def granting_owners(connection: Connection, caller: Caller) -> set[str]:
    """The ids of those on whose datasets it holds a budget. Their public tables are open to it."""
    held = datasets.c.name.in_(datasets_open_to(connection, caller.id))
    return set(connection.scalars(select(datasets.c.owner_id).where(held)))


def owned_dataset(connection: Connection, caller: Caller, name: str) -> Dataset:
    dataset, _ = known_dataset(connection, caller, name)
    if not caller.owns(dataset.owner_id):
        raise Forbidden(f"Only the owner of {name!r} may do this.")
    return dataset


def find_version(connection: Connection, dataset: Dataset, number: int | None) -> Version:
    """The latest, unless `number` names another."""
    if number is None or number == dataset.latest.number:
        return dataset.latest
    row = connection.execute(
        select(versions).where(versions.c.dataset_id == dataset.id, versions.c.number == number)
    ).first()
    if row is None:
        raise NotFound(
            f"{dataset.name!r} has no version {number}. Its latest is {dataset.latest.number}.",
            field="version",
        )
    return _version(row)


def all_versions(connection: Connection, dataset: Dataset) -> list[Version]:
    """Oldest first."""
    of_dataset = select(versions).where(versions.c.dataset_id == dataset.id)
    return [_version(row) for row in connection.execute(of_dataset.order_by(versions.c.number))]


def versions_with(connection: Connection, dataset: Dataset, parts: Sequence[str]) -> list[Version]:
    """Those that name any of the parts."""
    names_one = or_(*(cast(versions.c.parts, String).contains(part) for part in parts))
    found = select(versions).where(versions.c.dataset_id == dataset.id, names_one)
    return [_version(row) for row in connection.execute(found)]


def version_by_id(connection: Connection, version_id: str) -> Version:
    """For a job, which pins its version by id."""
    row = connection.execute(select(versions).where(versions.c.id == version_id)).first()
    if row is None:
        raise NotFound("The data was deleted before it could be read.")
    return _version(row)


def encode_columns(columns: tuple[Column, ...]) -> str:
    return _COLUMNS.dump_json(columns).decode()


@lru_cache(maxsize=256)
def decode_columns(text: str) -> tuple[Column, ...]:
    return _COLUMNS.validate_json(text)


def _version(row: Row[*tuple[Any, ...]]) -> Version:
    columns, location = decode_columns(row.columns), row.location and Location(**row.location)
    return Version(
        row.id,
        row.number,
        columns,
        tuple(row.parts),
        row.rows,
        location,
        last_part_rows=row.last_part_rows,
        previous=row.previous,
        undoes=row.undoes,
    )


def _dataset(row: Row[*tuple[Any, ...]]) -> Dataset:
    return Dataset(
        row.dataset_id,
        row.name,
        row.owner_id,
        row.policy_id,
        _version(row),
        next_version=max(row.number, row.reserved_version) + 1,
        policy_revision=row.policy_revision,
        public_revision=row.public_revision,
        withheld=tuple(row.withheld),
        parent=row.parent,
        root=row.root,
        is_public=row.is_public,
    )
