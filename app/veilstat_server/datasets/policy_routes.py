"""Setting and reading a dataset's policy."""

import operator
from typing import Any

from fastapi import Response
from pydantic import ConfigDict, Field
from sqlalchemy import Connection

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.models import Name, ResponseBody
from veilstat.privacy.budgets import TotalBudget
from veilstat.privacy.policy import Censoring, ColumnRules, Link, Rules, is_absent
from veilstat_server.auth.access import CallerDep, Role, closed_router
from veilstat_server.auth.access_log import AccessChange, record
from veilstat_server.datasets import linking
from veilstat_server.datasets.assumptions import check_version, taking_effect
from veilstat_server.datasets.catalog import Dataset, known_dataset, owned_dataset
from veilstat_server.datasets.policies import (
    bind_to_columns,
    policy_etag,
    present_policy,
    public_rules,
    set_policy_and_total,
)
from veilstat_server.datasets.policy_fit import PolicyFit, policy_fit
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.preconditions import PreconditionFailed, PreconditionsDep, send_etag
from veilstat_server.http.problems import documented
from veilstat_server.ledger.accounts import client_accounts
from veilstat_server.ledger.db import TOTAL

router = closed_router("policies")

_EXAMPLE: dict[str, Any] = {
    "privacy_unit": None,
    "columns": {"age": {"bounds": [17, 90]}, "sex": {"values": ["Female", "Male"]}},
    "budget": {"epsilon": 10, "delta": 1e-5},
}


class PolicyBody(Rules):
    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    privacy_unit: str | None = None
    """The column that says whose row it is. Null says that each row is a different person. It must
    be given, unless the table is linked or public."""
    budget: TotalBudget | None = None
    """The total over all clients. It must be given, unless the table is linked or public."""

    def check_complete(self) -> None:
        if self.link or self.public:
            if self.budget:
                raise InvalidRequest(
                    "A linked or public table has no budget of its own.", field="budget"
                )
        elif "privacy_unit" not in self.model_fields_set:
            raise InvalidRequest(
                "privacy_unit is required: the column that says whose row it is, or null if each "
                "row is a different person. Or give a link.",
                field="privacy_unit",
            )
        elif self.budget is None:
            raise InvalidRequest("budget is required: the total over all clients.", field="budget")


class PolicyView(ResponseBody):
    """The owner and auditors see all of it, in the form that PUT takes."""

    privacy_unit: str | None
    max_rows_per_unit: int | None
    proposed_max_rows_per_unit: int | None = Field(None, exclude_if=is_absent)
    weight: str | None
    columns: dict[str, ColumnRules]
    """Analysts do not see hidden columns."""
    censor: Censoring | None
    min_response_seconds: float | None
    link: Link | None = Field(None, exclude_if=is_absent)
    public: bool = Field(False, exclude_if=operator.not_)
    budget: TotalBudget | None
    """Null for analysts, and for a linked or public table."""


class PolicySet(PolicyView, PolicyFit):
    pass


@router.put("/datasets/{name}/policy", responses=documented(Conflict, PreconditionFailed))
def set_policy(
    name: Name,
    body: PolicyBody,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    preconditions: PreconditionsDep,
    response: Response,
) -> PolicySet:
    """Set the policy. This makes the names and types of columns public, and freezes them.

    A column that a later version adds is hidden until a policy lists it in `columns`.
    """
    body.check_complete()
    rules = Rules.model_construct(**{field: getattr(body, field) for field in Rules.model_fields})
    with database.read() as connection:
        checked = owned_dataset(connection, caller, name)
        policy = bind_to_columns(rules, checked.latest.columns, checked.withheld)
        assumed = taking_effect(connection, checked, policy)
        above = (
            linking.check_link(connection, caller, checked, policy, body.link) if body.link else {}
        )
    check_version(settings, checked.latest, policy, assumed, above)
    fit = policy_fit(settings, checked.latest, policy, above)
    with database.write() as connection:
        dataset = owned_dataset(connection, caller, name)
        preconditions.check(policy_etag(dataset), "The policy")
        is_unchecked = dataset != checked and taking_effect(connection, dataset, policy)
        has_other_columns = (dataset.id, dataset.latest.columns) != (checked.id, policy.columns)
        if has_other_columns or dataset.withheld != checked.withheld or is_unchecked:
            raise Conflict("The dataset changed in the meantime. Send the policy again.")
        linking.check_policy_change(connection, dataset, policy)
        changes = _describe_changes(connection, dataset, body)
        if body.budget:
            budget, accounting = body.budget.exact(), body.budget.accounting
            set_policy_and_total(connection, caller, dataset, policy, budget, accounting)
        elif body.link:
            linking.set_linked_policy(connection, settings, caller, dataset, policy)
        else:
            linking.set_public_policy(connection, caller, dataset, policy)
        action = AccessChange.SET_POLICY
        record(connection, actor=caller.name, action=action, dataset=name, detail=changes)
        send_etag(response, policy_etag(owned_dataset(connection, caller, name)))
    return PolicySet(**dict(policy.rules), budget=body.budget, **dict(fit))


@router.get("/datasets/{name}/policy", responses=documented(Conflict))
def get_policy(
    name: Name, caller: CallerDep, database: DatabaseDep, response: Response
) -> PolicyView:
    """Read the policy. Its `ETag` changes whenever what you see of it does."""
    with database.read() as connection:
        dataset, held = known_dataset(connection, caller, name)
        rules = present_policy(connection, dataset).rules
    if caller.owns(dataset.owner_id) or caller.role is Role.AUDITOR:
        send_etag(response, policy_etag(dataset))
        total = None if rules.link else held.total
        return PolicyView(**dict(rules), budget=total and TotalBudget.of(total))
    send_etag(response, policy_etag(dataset, is_public=True))
    return PolicyView(**dict(public_rules(rules)), budget=None)


def _describe_changes(connection: Connection, dataset: Dataset, new: PolicyBody) -> str:
    """For the access log. It names the rules and not their values, which could be somebody's."""
    if dataset.policy_id is None:
        return ""
    old = present_policy(connection, dataset).rules
    whole = [field for field in Rules.model_fields if field != "columns"]
    changed = [field for field in whole if getattr(old, field) != getattr(new, field)]
    total = client_accounts(connection, dataset.name, TOTAL).total
    if new.budget and total and new.budget != TotalBudget.of(total):
        changed.append("budget")
    for column in sorted(old.columns.keys() | new.columns.keys()):
        before, after = (rules.columns.get(column, ColumnRules()) for rules in (old, new))
        changed += [f"{column}.{rule}" for rule, value in after if value != getattr(before, rule)]
    return f"changed {', '.join(changed)}" if changed else ""
