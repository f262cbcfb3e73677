"""Checks a private request against the policy. It sees no rows, so its refusals are free."""

from collections import Counter
from dataclasses import dataclass

from veilstat.core.columns import Column, ColumnType, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.dp.synthesis.schemas import PrivateSynthesisRequest
from veilstat.dp.synthesis.stated import ORDERED_TYPES, OrderedPair, StatedHierarchy
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.policy import Policy
from veilstat.sdc.synthesis.rules import check_comparable, constants
from veilstat.sdc.synthesis.schemas import check_names, output_columns

MAX_COLUMNS = 60
MAX_DECLARED_VALUES = 200_000


@dataclass(frozen=True)
class PrivatePlan:
    columns: list[Column]
    """Those of the file."""
    modelled: list[Column]
    """All but those that a hierarchy gives."""
    selected: list[Column]
    """Those whose frequent values are found by partition selection, which takes a part of delta."""
    pairs: list[OrderedPair]
    hierarchies: dict[Column, StatedHierarchy]


def plan_release(body: PrivateSynthesisRequest, policy: Policy) -> PrivatePlan:
    _check_orders(body, policy)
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
    hierarchies = _read_hierarchies(body, columns, policy)
    values = {c: policy.values.get(c, ()) for c in columns} | {
        c: h.codes for c, h in hierarchies.items()
    }
    if sum(map(len, values.values())) > MAX_DECLARED_VALUES:
        raise InvalidRequest(
            f"The columns have over {MAX_DECLARED_VALUES:,} declared values. Choose fewer.",
            field="columns",
        )
    kinds = {column.name: ARROW_TYPES[column.type] for column in columns}
    for condition in (c for rule in request.rules for c in rule.given + rule.then):
        constants(condition, kinds[condition.column], "rules")
        check_comparable(condition, kinds)
    parents = [parent for hierarchy in hierarchies.values() for parent in hierarchy.parents]
    modelled = [column for column in columns if column not in parents]
    free = [column for column in modelled if column not in hierarchies]
    selected = [c for c in free if c not in policy.values and c.type is not ColumnType.BOOLEAN]
    pairs = OrderedPair.among(request.rules, free, policy)
    return PrivatePlan(columns, modelled, selected, pairs, hierarchies)


def _check_orders(body: PrivateSynthesisRequest, policy: Policy) -> None:
    chosen = [c for c in policy.visible if c.name in (body.columns or [c.name])]
    for order in body.orders:
        types = {find_column(chosen, name, field="orders").type for name in order}
        if len(set(order)) < len(order) or not (
            types <= ORDERED_TYPES and (len(types) == 1 or all(each.is_numeric for each in types))
        ):
            raise InvalidRequest(
                "An order needs different columns that are all numbers, all dates or all "
                f"timestamps, and {order} are not.",
                field="orders",
            )


def _read_hierarchies(
    body: PrivateSynthesisRequest, columns: list[Column], policy: Policy
) -> dict[Column, StatedHierarchy]:
    coded = {
        find_column(columns, name, field="hierarchies"): rows
        for name, rows in body.hierarchies.items()
    }
    read = {c: StatedHierarchy.read(c, rows, columns, policy) for c, rows in coded.items()}
    claims = Counter(
        c for hierarchy in read.values() for c in (hierarchy.column, *hierarchy.parents)
    )
    if twice := [column.name for column, times in claims.items() if times > 1]:
        raise InvalidRequest(
            f"{twice[0]!r} is in the hierarchies twice. Give one for the finest column alone.",
            field="hierarchies",
        )
    return read
