"""The version of a dataset that an exact job reads, for its owner alone."""

from dataclasses import dataclass, replace

from veilstat.core.description import KnownColumns
from veilstat.core.errors import InvalidRequest
from veilstat.engines.abilities import Ability
from veilstat.engines.tables import StoredTable
from veilstat.privacy.policy import Policy
from veilstat_server.auth.access_log import record
from veilstat_server.datasets.catalog import Dataset, Version, find_version, owned_dataset
from veilstat_server.datasets.descriptions import known_columns
from veilstat_server.datasets.links import unit_column
from veilstat_server.datasets.policies import can_govern, load_policy, with_columns_of
from veilstat_server.datasets.storage import stored_table
from veilstat_server.jobs.answers import Jobs
from veilstat_server.jobs.kinds import JobSource


@dataclass(frozen=True)
class PinnedVersion:
    dataset: Dataset
    version: Version
    source: JobSource
    policy: Policy | None
    privacy_unit: str | None
    known: KnownColumns

    def unit_for_counting(self) -> str | None:
        """The column by which k counts people. None only if each row is one."""
        if self.privacy_unit is None and self.policy and self.policy.rules.link:
            raise InvalidRequest(
                "A person may have several rows in this linked table, and no column says whose "
                "they are, so people cannot be counted. Upload it with such a column, as the unit."
            )
        return self.privacy_unit


def pin_owned(jobs: Jobs, name: str, number: int | None) -> PinnedVersion:
    with jobs.database.read() as connection:
        dataset = owned_dataset(connection, jobs.caller, name)
        version = find_version(connection, dataset, number)
        policy = load_policy(connection, dataset.policy_id) if dataset.policy_id else None
        known = known_columns(connection, version.id)
        unit = unit_column(connection, name, policy) if policy else None
    if policy and can_govern(policy, version):
        policy = with_columns_of(version, policy)
    return PinnedVersion(dataset, version, dataset.source(version), policy, unit, known)


def read_now(jobs: Jobs, pinned: PinnedVersion, action: str) -> StoredTable:
    """For a route that answers from the rows itself. The access log records `action`."""
    name, version = pinned.dataset.name, pinned.version
    version.engine.require(Ability.READ_ROWS, "Upload an extract.")
    with jobs.database.write() as connection:
        detail = f"version {version.number}"
        record(connection, actor=jobs.caller.name, action=action, dataset=name, detail=detail)
    return replace(stored_table(jobs.settings, name, version), known=pinned.known)
