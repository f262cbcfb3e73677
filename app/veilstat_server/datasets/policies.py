"""Stored policies."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection, insert, select, update

from veilstat.core.columns import WIDER_TYPES, Column, ColumnType
from veilstat.core.errors import Conflict, NotFound
from veilstat.privacy.accounting import Accounting, Budget
from veilstat.privacy.policy import ColumnRules, Policy, Rules, bind_policy
from veilstat_server.auth.access import Caller
from veilstat_server.datasets.catalog import Dataset, Version, decode_columns, encode_columns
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


def bind_to_columns(rules: Rules, columns: tuple[Column, ...], withheld: Sequence[str]) -> Policy:
    """A column that was added under a policy is hidden unless `rules` name it."""
    unnamed = {name: ColumnRules(hidden=True) for name in withheld if name not in rules.columns}
    return bind_policy(rules.model_copy(update={"columns": rules.columns | unnamed}), columns)


def present_policy(connection: Connection, dataset: Dataset) -> Policy:
    """As its owner sees it: with the hidden columns that were added or widened since it was set.

    The stored policy stays as it was, so that analysts keep their answers and notice nothing.
    """
    stored = load_policy(connection, required_policy_id(dataset))
    if stored.columns == dataset.latest.columns:
        return stored
    return with_later_columns(stored, dataset.latest.columns, dataset.withheld)


def with_later_columns(
    policy: Policy, columns: tuple[Column, ...], withheld: Sequence[str]
) -> Policy:
    declared = dict(policy.rules.columns)
    for old, new in zip(policy.columns, columns, strict=False):
        if old != new and new.type is ColumnType.TEXT and new.name in declared:
            declared[new.name] = _with_values_as_text(declared[new.name])
    return bind_to_columns(policy.rules.model_copy(update={"columns": declared}), columns, withheld)


def _with_values_as_text(rules: ColumnRules) -> ColumnRules:
    texts = {
        rule: [value if value is None else str(int(value)) for value in values]
        for rule in ("values", "proposed_values")
        if (values := getattr(rules, rule))
    }
    return rules.model_copy(update=texts)


def can_govern(policy: Policy, version: Version) -> bool:
    """Whether the version can be read as a table with the policy's columns.

    It may have narrower types, and lack the last columns unless the policy rests on them. Hidden
    columns never decide this, since analysts learn the answer.
    """
    if version.columns == policy.columns:
        return True
    used = set(used_columns(policy))
    for wanted, stored in zip(policy.columns, version.columns, strict=False):
        fits = wanted.type in (stored.type, *WIDER_TYPES.get(stored.type, ()))
        if wanted.name != stored.name or (wanted in used and not fits):
            return False
    return _needed_names(policy.rules) <= {column.name for column in version.columns}


def with_columns_of(version: Version, policy: Policy) -> Policy:
    """For the defaults of an exact job, which reads the version as it was stored."""
    visible = {column.name for column in policy.visible}
    names = {column.name for column in version.columns}
    return replace(
        policy,
        columns=version.columns,
        visible=tuple(column for column in version.columns if column.name in visible),
        values={column: values for column, values in policy.values.items() if column.name in names},
    )


def used_columns(policy: Policy) -> list[Column]:
    """Those that a noisy release may read."""
    needed, visible = _needed_names(policy.rules), set(policy.visible)
    return [column for column in policy.columns if column in visible or column.name in needed]


def _needed_names(rules: Rules) -> set[str]:
    place = (rules.censor.latitude, rules.censor.longitude) if rules.censor else ()
    linked = rules.link.columns if rules.link else ()
    return {
        name for name in (rules.privacy_unit, rules.weight, *place, *linked) if name is not None
    }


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
    old = present_policy(connection, dataset) if dataset.policy_id else None
    total = client_accounts(connection, dataset.name, caller.name).total
    if old == policy and total and (total.budget, total.accounting) == (budget, accounting):
        return
    unit = policy.rules.privacy_unit
    set_total(connection, dataset.actor(caller), budget, accounting=accounting, privacy_unit=unit)
    keep_policy(connection, dataset, old, policy)


def keep_policy(
    connection: Connection, dataset: Dataset, old: Policy | None, policy: Policy
) -> None:
    """Counts a revision for the owner in any case, and for analysts if they can see a change."""
    visible = {column.name for column in policy.visible}
    changes: dict[str, object] = {
        "policy_revision": dataset.policy_revision + 1,
        "withheld": [name for name in dataset.withheld if name not in visible],
        "parent": policy.rules.link and policy.rules.link.to,
        "root": policy.rules.link and dataset.root,
        "is_public": policy.rules.public,
    }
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
