"""Stored policies."""

from sqlalchemy import Connection, insert, select, update

from veilstat.core.errors import Conflict, NotFound
from veilstat.privacy.policy import Policy, Rules, bind_policy
from veilstat_server.datasets.catalog import Dataset, decode_columns, encode_columns
from veilstat_server.datasets.db import datasets, policies
from veilstat_server.db.schema import new_id

_MOST_REMEMBERED = 256
_remembered: dict[str, Policy] = {}  # safe, since what an id stands for never changes


def load_policy(connection: Connection, policy_id: str) -> Policy:
    policy = _remembered.get(policy_id)
    if policy is None:
        row = connection.execute(select(policies).where(policies.c.id == policy_id)).first()
        if row is None:
            raise NotFound("The dataset has just been deleted.")
        policy = bind_policy(Rules.model_validate_json(row.rules), decode_columns(row.columns))
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[policy_id] = policy
    return policy


def required_policy_id(dataset: Dataset) -> str:
    if dataset.policy_id is None:
        raise Conflict(
            f"{dataset.name!r} has no policy yet. PUT one at /v1/datasets/{dataset.name}/policy."
        )
    return dataset.policy_id


def save_policy(connection: Connection, dataset: Dataset, policy: Policy) -> None:
    """Rules that have not changed keep their id, and so their stored answers."""
    if dataset.policy_id and load_policy(connection, dataset.policy_id) == policy:
        return
    policy_id = new_id()
    connection.execute(
        insert(policies).values(
            id=policy_id,
            dataset_id=dataset.id,
            rules=policy.rules.model_dump_json(exclude_defaults=True),
            columns=encode_columns(policy.columns),
        )
    )
    connection.execute(
        update(datasets).where(datasets.c.id == dataset.id).values(policy_id=policy_id)
    )
