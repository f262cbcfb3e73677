"""The dataset, version, policy and account of a release. Finding it reads no rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import structlog
from sqlalchemy import Connection

from veilstat.core.errors import ClusterFailed, Conflict, Forbidden, InvalidRequest, VeilstatError
from veilstat.engines.abilities import Ability
from veilstat.engines.session import Session
from veilstat.privacy.accounting import Account, Cost
from veilstat.privacy.links import WarehousePolicy
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import Caller, Role
from veilstat_server.datasets.assumptions import require_checked
from veilstat_server.datasets.catalog import Dataset, Version, find_version, known_dataset
from veilstat_server.datasets.links import PinnedTable, open_warehouse, tables_above, warehouse_of
from veilstat_server.datasets.policies import can_govern, load_policy, required_policy_id
from veilstat_server.datasets.storage import open_rows
from veilstat_server.jobs.kinds import JobSource
from veilstat_server.ledger.holds import refuse_if_held
from veilstat_server.settings import Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class ReleaseSource:
    dataset: Dataset
    version: Version
    policy_id: str
    policy: Policy
    """With other tables it is a `WarehousePolicy`, and a linked table's has the root's unit."""
    account: Account
    """The caller's own. An owner with no budget of its own draws on the total."""
    floor_seconds: float | None
    """The least time until the caller learns how a release ended. None: the owner is not held."""
    others: Mapping[str, PinnedTable] = field(default_factory=dict)
    """The tables that it is joined to, and all that links lead to."""

    @property
    def root(self) -> Dataset:
        """Whose budget pays."""
        return self.others[self.dataset.root].dataset if self.dataset.root else self.dataset

    @property
    def pins(self) -> dict[str, tuple[str, str]]:
        """The ids of the other tables' versions and policies."""
        return {name: (table.version.id, table.policy_id) for name, table in self.others.items()}

    def confirm(self, connection: Connection, current: "ReleaseSource") -> None:
        """In the charge's transaction, where `current` was found."""
        if current.policy_id != self.policy_id:
            raise Conflict("The policy has just changed. Nothing was charged; ask again.")
        if (current.version.id, current.pins) != (self.version.id, self.pins):
            raise Conflict("One of the tables has just changed. Nothing was charged; ask again.")
        # After a restore, a linked name may have spending of its own that the ledger lacks.
        for dataset in (self.dataset, *(table.dataset for table in self.others.values())):
            if dataset.root:
                refuse_if_held(connection, dataset.name)

    def job_sources(self) -> list[JobSource]:
        others = (table.dataset.source(table.version) for table in self.others.values())
        return [self.dataset.source(self.version), *others]


def find_source(
    connection: Connection,
    caller: Caller,
    name: str,
    version: int | None,
    joined: Sequence[PinnedTable] = (),
    settings: Settings | None = None,
) -> ReleaseSource:
    _refuse_auditors(caller)
    dataset, held = known_dataset(connection, caller, name)
    if dataset.is_public:
        raise InvalidRequest(
            f"{name!r} is public, so it needs no noise and has no budget. Join it to a private "
            f"table, or read it at GET /v1/datasets/{name}/public-rows."
        )
    policy_id = required_policy_id(dataset)
    policy = load_policy(connection, policy_id)
    chosen = find_version(connection, dataset, version)
    require_checked(connection, dataset, chosen)
    account = held.own or held.total
    if account is None or not can_govern(policy, chosen):
        raise Conflict("That version has other columns than the policy. Use a later one.")
    others = tables_above(connection, policy)
    for table in joined:
        others |= {table.dataset.name: table} | tables_above(connection, table.policy)
    others.pop(name, None)
    policies = [policy, *(table.policy for table in others.values())]
    floor = max(each.rules.min_response_seconds or 0 for each in policies)
    if others:
        tables = [PinnedTable(dataset, chosen, policy_id, policy), *others.values()]
        policy = warehouse_of(tables, settings).policy_of(name)
    held_for = None if caller.owns(dataset.owner_id) else floor
    return ReleaseSource(dataset, chosen, policy_id, policy, account, held_for, others)


def find_joined_source(
    connection: Connection,
    settings: Settings,
    caller: Caller,
    names: Sequence[str],
    version: int | None,
) -> ReleaseSource:
    """The release belongs to the first private table of `names`."""
    if not names:
        raise InvalidRequest("Name a dataset after FROM.", field="sql")
    if len(names) == 1:
        return find_source(connection, caller, names[0], version)
    _refuse_auditors(caller)
    found = [known_dataset(connection, caller, name)[0] for name in names]
    first = next((dataset for dataset in found if not dataset.is_public), found[0])
    for dataset in found:
        dataset.latest.engine.require(Ability.JOIN, "Query it on its own.")
        shares_unit = (dataset.root or dataset.name) == (first.root or first.name)
        if dataset.owner_id != first.owner_id or not (shares_unit or dataset.is_public):
            raise InvalidRequest(
                f"{first.name!r} and {dataset.name!r} share no privacy unit and budget. Tables can "
                "be joined once their one owner has linked them, or made one of them public."
            )
    if version is not None:
        raise InvalidRequest("A join reads the latest version of each table.", field="version")
    tables = [PinnedTable.latest(connection, dataset) for dataset in found]
    return find_source(connection, caller, first.name, None, tables, settings)


@contextmanager
def open_source(settings: Settings, source: ReleaseSource) -> Iterator[Session]:
    """Its rows have the columns of `source.policy`."""
    if isinstance(source.policy, WarehousePolicy):
        name = source.dataset.name
        versions = {name: source.version} | {n: t.version for n, t in source.others.items()}
        with open_warehouse(settings, source.policy.warehouse, name, versions) as joined:
            yield joined
    else:
        with open_rows(settings, source.version) as session:
            yield session


def _refuse_auditors(caller: Caller) -> None:
    if caller.role is Role.AUDITOR:
        raise Forbidden("An auditor sees ledgers and the access log, and no answers.")


def open_before_charge(
    source: ReleaseSource, cost: Cost, settings: Settings, opened: ExitStack
) -> Session | None:
    """Opens a table on Spark, reading no row, so that nobody pays for what is sure to fail."""
    version, latest = source.version, source.dataset.latest
    if version != latest and not version.engine.can(Ability.READ_OLD_VERSIONS):
        raise Conflict(
            f"A registered table keeps no earlier rows, so version {version.number} has only its "
            f"stored answers. Ask for version {latest.number}.",
            field="version",
        )
    if not source.account.covers(cost):
        return None  # the charge will refuse, with no work for the cluster
    try:
        return opened.enter_context(open_rows(settings, version))
    except VeilstatError as error:
        log.warning("table_unreadable", dataset=source.dataset.name, cause=error.code)
        raise ClusterFailed(
            "Spark cannot read this table just now. Nothing was charged. Try again, or ask the "
            "admin to refresh the dataset, which shows the cause."
        ) from None
