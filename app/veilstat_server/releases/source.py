"""The dataset, version, policy and account of a release. Finding it reads no rows."""

from contextlib import ExitStack
from dataclasses import dataclass

import structlog
from sqlalchemy import Connection

from veilstat.core.errors import ClusterFailed, Conflict, Forbidden, VeilstatError
from veilstat.engines.abilities import Ability
from veilstat.engines.session import Session
from veilstat.privacy.accounting import Account, Cost
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access import Caller, Role
from veilstat_server.datasets.assumptions import require_checked
from veilstat_server.datasets.catalog import Dataset, Version, find_version, known_dataset
from veilstat_server.datasets.policies import can_govern, load_policy, required_policy_id
from veilstat_server.datasets.storage import open_rows
from veilstat_server.settings import Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class ReleaseSource:
    dataset: Dataset
    version: Version
    policy_id: str
    policy: Policy
    account: Account
    """The caller's own. An owner with no budget of its own draws on the total."""
    floor_seconds: float | None
    """The least time until the caller learns how a release ended. None: the owner is not held."""


def find_source(
    connection: Connection, caller: Caller, name: str, version: int | None
) -> ReleaseSource:
    if caller.role is Role.AUDITOR:
        raise Forbidden("An auditor sees ledgers and the access log, and no answers.")
    dataset, held = known_dataset(connection, caller, name)
    policy_id = required_policy_id(dataset)
    policy = load_policy(connection, policy_id)
    chosen = find_version(connection, dataset, version)
    require_checked(connection, dataset, chosen)
    account = held.own or held.total
    if account is None or not can_govern(policy, chosen):
        raise Conflict("That version has other columns than the policy. Use a later one.")
    floor = None if caller.owns(dataset.owner_id) else policy.rules.min_response_seconds or 0
    return ReleaseSource(dataset, chosen, policy_id, policy, account, floor)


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
