"""The version of a dataset that an exact job reads, for its owner alone."""

from dataclasses import dataclass

from veilstat.privacy.policy import Policy
from veilstat_server.datasets.catalog import Dataset, Version, find_version, owned_dataset
from veilstat_server.datasets.policies import load_policy
from veilstat_server.jobs.answers import Jobs
from veilstat_server.jobs.kinds import JobSource


@dataclass(frozen=True)
class PinnedVersion:
    dataset: Dataset
    version: Version
    source: JobSource
    policy: Policy | None
    privacy_unit: str | None


def pin_owned(jobs: Jobs, name: str, number: int | None) -> PinnedVersion:
    with jobs.database.read() as connection:
        dataset = owned_dataset(connection, jobs.caller, name)
        version = find_version(connection, dataset, number)
        policy = load_policy(connection, dataset.policy_id) if dataset.policy_id else None
    unit = policy.unit.name if policy and policy.unit else None
    return PinnedVersion(dataset, version, dataset.source(version), policy, unit)
