"""Tells the owner which rows a policy leaves out or clamps. These counts are exact."""

from app.api.schemas import ResponseBody
from app.datasets.catalog import Version
from app.datasets.storage import open_version
from app.engines.exact import count_rows
from app.plan.expressions import Expression, Operation
from app.plan.operations import between, constant, is_among, is_null, logical
from app.policy.policy import Policy
from app.settings import Settings


class PolicyFit(ResponseBody):
    rows_without_unit: int
    """They are left out of every noisy release."""
    rows_without_weight: int
    """They count for nothing in weighted answers."""
    rows_outside_values: dict[str, int]
    """By column. They fall in no group of that column."""
    rows_outside_bounds: dict[str, int]
    """By column. Their values are clamped."""


def policy_fit(settings: Settings, version: Version, policy: Policy) -> PolicyFit:
    with open_version(settings, version) as session:

        def count(condition: Expression) -> int:
            return count_rows(session, version.columns, condition)

        return PolicyFit(
            rows_without_unit=count(is_null(policy.unit)) if policy.unit else 0,
            rows_without_weight=count(is_null(policy.weight)) if policy.weight else 0,
            rows_outside_values={
                column.name: version.rows - count(is_among(column, values))
                for column, values in policy.values.items()
            },
            rows_outside_bounds={
                column.name: count(logical(Operation.NOT, between(column, *map(constant, bounds))))
                for column, bounds in policy.bounds.items()
            },
        )
