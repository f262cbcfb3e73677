"""Checks a private request against the policy. It sees no rows, so its refusals are free."""

from dataclasses import dataclass

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.synthesis.schemas import PrivateSynthesisRequest
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.policy import Policy
from veilstat.sdc.synthesis.rules import constants
from veilstat.sdc.synthesis.schemas import check_names, output_columns

MAX_COLUMNS = 60
MAX_DECLARED_VALUES = 200_000


@dataclass(frozen=True)
class PrivatePlan:
    columns: list[Column]
    selected: list[Column]
    """Those whose frequent values are found by partition selection, which takes a part of delta."""


def plan_release(body: PrivateSynthesisRequest, policy: Policy) -> PrivatePlan:
    request = body.as_request()
    check_names(request, policy.visible)
    never = {column.name for column in (policy.unit, policy.weight) if column}
    never.update(policy.rules.link.columns if policy.rules.link else ())
    if named := sorted(never.intersection(request.columns or [])):
        raise InvalidRequest(
            f"{named[0]!r} is the privacy unit or the weight, and is never output. Leave it out.",
            field="columns",
        )
    names = output_columns(request, [c.name for c in policy.visible if c.name not in never])
    columns = [policy.column(name) for name in names]
    if not 1 <= len(columns) <= MAX_COLUMNS:
        raise InvalidRequest(
            f"Private synthesis takes 1 to {MAX_COLUMNS} columns, and there are {len(columns)}. "
            "Choose them in `columns`; the fewer, the less noise.",
            field="columns",
        )
    if sum(len(policy.values.get(column, ())) for column in columns) > MAX_DECLARED_VALUES:
        raise InvalidRequest(
            f"The columns have over {MAX_DECLARED_VALUES:,} declared values. Choose fewer.",
            field="columns",
        )
    for condition in (c for rule in request.rules for c in rule.given + rule.then):
        constants(condition, ARROW_TYPES[policy.column(condition.column).type], "rules")
    listed = [c for c in columns if c in policy.values or c.type is ColumnType.BOOLEAN]
    return PrivatePlan(columns, [column for column in columns if column not in listed])
