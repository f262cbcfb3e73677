"""A filter written as JSON."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from pydantic import ConfigDict, Field

from veilstat.core.conditions import ColumnCondition
from veilstat.core.errors import InvalidRequest
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression, Operation
from veilstat.privacy.plan.work import within_limit
from veilstat.privacy.policy import Policy

MAX_CONDITIONS = 200


class Condition(ColumnCondition):
    """A test of one column, or else one of `any`, `all` and `not`."""

    model_config = ConfigDict(serialize_by_alias=True)

    any: list["Condition"] | None = Field(None, min_length=1, max_length=MAX_CONDITIONS)
    all: list["Condition"] | None = Field(None, min_length=1, max_length=MAX_CONDITIONS)
    negated: "Condition | None" = Field(None, alias="not")


Conditions = Annotated[list[Condition], Field(max_length=MAX_CONDITIONS)]

_DEEPEST = 20


def filter_from(
    conditions: Sequence[Condition], policy: Policy, field: str = "where"
) -> Expression | None:
    """All of the conditions together."""
    tests = [_condition(item, policy, f"{field}.{i}", 0) for i, item in enumerate(conditions)]
    with blaming(field):
        combined = operations.all_of(*tests)
        return combined and within_limit(combined)


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Names `field` in any refusal that does not name one yet."""
    try:
        yield
    except InvalidRequest as refusal:
        refusal.field = refusal.field or field
        raise


def _condition(item: Condition, policy: Policy, field: str, depth: int) -> Expression:
    def nested(operation: Operation, name: str, parts: Sequence[Condition]) -> Expression:
        places = [f"{field}.{name}.{i}" for i in range(len(parts))]
        tests = [_condition(p, policy, at, depth + 1) for p, at in zip(parts, places, strict=True)]
        return operations.logical(operation, *tests)

    with blaming(field):
        if depth > _DEEPEST:
            raise InvalidRequest(f"Conditions may nest {_DEEPEST} deep.")
        if sum(part is not None for part in (item.column, item.any, item.all, item.negated)) != 1:
            raise InvalidRequest("A condition has just one of column, any, all and not.")
        if item.column is not None:
            return _test(policy.column(item.column), item)
        if (item.op, item.value) != ("=", None):
            raise InvalidRequest("op and value go with column.")
        if item.negated is not None:
            return nested(Operation.NOT, "not", [item.negated])
        if item.any is not None:
            return nested(Operation.OR, "any", item.any)
        return nested(Operation.AND, "all", item.all or [])


def _test(column: Expression, item: Condition) -> Expression:
    match item.op, item.value:
        case "is null", None:
            return operations.is_null(column)
        case "is not null", None:
            return operations.is_not_null(column)
        case "in", list(values):
            return operations.is_in(column, values)
        case "not in", list(values):
            return operations.logical(Operation.NOT, operations.is_in(column, values))
        case "between", list([low, high]):
            return operations.between(column, operations.constant(low), operations.constant(high))
        case "like", str(pattern):
            return operations.like(column, pattern)
        case "=" | "!=" | "<" | "<=" | ">" | ">=", value if not isinstance(value, list):
            return operations.compare(Operation(item.op), column, operations.constant(value))
    raise InvalidRequest(
        f"That value does not suit {item.op!r}. Give a list for in, [low, high] for between, text "
        "for like, nothing for is null, and one value for a comparison."
    )
