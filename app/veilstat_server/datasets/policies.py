"""Stored policies."""

from sqlalchemy import Connection, insert, select, update

from veilstat.core.errors import Conflict, NotFound
from veilstat.privacy.accounting import Accounting, Budget
from veilstat.privacy.policy import Policy, Rules, bind_policy
from veilstat_server.auth.access import Caller
from veilstat_server.datasets.catalog import Dataset, decode_columns, encode_columns
from veilstat_server.datasets.db import datasets, policies
from veilstat_server.db.schema import new_id
from veilstat_server.ledger.accounts import client_accounts
from veilstat_server.ledger.budgets import set_total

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


def public_rules(rules: Rules) -> Rules:
    """What analysts see of them."""
    visible = {name: column for name, column in rules.columns.items() if not column.hidden}
    return rules.model_copy(update={"columns": visible})


def policy_etag(dataset: Dataset, *, is_public: bool = False) -> str | None:
    """Analysts have a count of their own, which tells them nothing of hidden changes."""
    revision = f"public-{dataset.public_revision}" if is_public else dataset.policy_revision
    return dataset.policy_id and f'"{dataset.id[:12]}-{revision}"'


def set_policy_and_total(
    connection: Connection,
    caller: Caller,
    dataset: Dataset,
    policy: Policy,
    budget: Budget,
    accounting: Accounting,
) -> None:
    """Rules that have not changed keep their id, and so their stored answers."""
    old = load_policy(connection, dataset.policy_id) if dataset.policy_id else None
    total = client_accounts(connection, dataset.name, caller.name).total
    if old == policy and total and (total.budget, total.accounting) == (budget, accounting):
        return
    unit = policy.rules.privacy_unit
    set_total(connection, dataset.actor(caller), budget, accounting=accounting, privacy_unit=unit)
    changes: dict[str, object] = {"policy_revision": dataset.policy_revision + 1}
    if old != policy:
        changes["policy_id"] = _insert_policy(connection, dataset, policy)
    if old is None or public_rules(old.rules) != public_rules(policy.rules):
        changes["public_revision"] = dataset.public_revision + 1
    connection.execute(update(datasets).filter_by(id=dataset.id).values(changes))


def _insert_policy(connection: Connection, dataset: Dataset, policy: Policy) -> str:
    policy_id = new_id()
    connection.execute(
        insert(policies).values(
            id=policy_id,
            dataset_id=dataset.id,
            rules=policy.rules.model_dump_json(exclude_defaults=True),
            columns=encode_columns(policy.columns),
        )
    )
    return policy_id
