"""Tells the owner which rows a policy leaves out or clamps. These counts are exact."""

from collections.abc import Mapping

from veilstat.core.models import ResponseBody
from veilstat.engines.exact import count_rows
from veilstat.engines.link_checks import count_unlinked
from veilstat.privacy.plan.expressions import Operation
from veilstat.privacy.plan.operations import between, constant, is_among, is_null, logical
from veilstat.privacy.policy import Policy
from veilstat_server.datasets.catalog import Version
from veilstat_server.datasets.links import PinnedTable, parent_units
from veilstat_server.datasets.storage import open_rows, open_version
from veilstat_server.settings import Settings


class PolicyFit(ResponseBody):
    rows_without_unit: int
    """They are left out of every noisy release. In a linked table, they lead to no unit."""
    rows_without_weight: int
    """They count for nothing in weighted answers."""
    rows_outside_values: dict[str, int]
    """By column. They fall in no group of that column."""
    rows_outside_bounds: dict[str, int]
    """By column. Their values are clamped."""


def policy_fit(
    settings: Settings, version: Version, policy: Policy, above: Mapping[str, PinnedTable]
) -> PolicyFit:
    nothing = constant(False)
    missing = [is_null(column) if column else nothing for column in (policy.unit, policy.weight)]
    declared = [is_among(column, values) for column, values in policy.values.items()]
    clamped = [
        logical(Operation.NOT, between(column, *map(constant, bounds)))
        for column, bounds in policy.bounds.items()
    ]
    with open_rows(settings, version) as session:
        *found, rows = count_rows(session, version.columns, [*missing, *declared, *clamped])
    if above:
        found[0] = _rows_without_parent(settings, version, policy, above)
    counts = iter(found)
    return PolicyFit(
        rows_without_unit=next(counts),
        rows_without_weight=next(counts),
        rows_outside_values={column.name: rows - next(counts) for column in policy.values},
        rows_outside_bounds={column.name: next(counts) for column in policy.bounds},
    )


def _rows_without_parent(
    settings: Settings, version: Version, policy: Policy, above: Mapping[str, PinnedTable]
) -> int:
    units = parent_units(settings, policy, above)
    with open_version(settings, version) as session:
        return count_unlinked(session, policy, units)
