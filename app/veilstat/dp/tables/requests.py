"""From a request's fields to the design of a set."""

import math
from collections import Counter
from collections.abc import Sequence

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.values import JsonValue, typed_value
from veilstat.dp.tables.design import Quantity, SetDesign
from veilstat.dp.tables.schemas import NumberRange, TablesRequest, VariableSpec
from veilstat.dp.tables.variables import OTHER, TableVariable, Values
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.json_filters import blaming, filter_from
from veilstat.privacy.plan.terms import OnGrid
from veilstat.privacy.policy import Policy


def design_set(request: TablesRequest, policy: Policy) -> SetDesign:
    variables: dict[str, TableVariable] = {}
    for name, spec in request.variables.items():
        with blaming(f"variables.{name}"):
            variables[name] = _variable(name, spec, policy.column(spec.column))
    wanted = []
    for index, names in enumerate(request.tables):
        with blaming(f"tables.{index}"):
            for name in set(names) - variables.keys():
                variables[name] = TableVariable(name, policy.column(name))
            wanted.append(_checked([variables[name] for name in names], figures(request)))
    used = list(dict.fromkeys(variable for table in wanted for variable in table))
    keys = dict.fromkeys(variable.key for variable in used)
    is_one_each = policy.unit is None or request.count == "units"
    survey_weight = None
    if policy.weight is not None and request.weighted:
        survey_weight = OnGrid.from_zero(policy.weight, *policy.bounds[policy.weight])
    design = SetDesign(
        wanted,
        _weights(request),
        {key: _values([item for item in used if item.key == key], policy) for key in keys},
        [_quantity(request, policy)],
        filter_from(request.where, policy),
        policy.unit is not None,
        1 if is_one_each else request.max_rows_per_unit or policy.rules.max_rows_per_unit,
        survey_weight,
        shows_unselected=True,
    )
    with blaming("tables"):
        design.check_limits()
    return design


def figures(request: TablesRequest) -> tuple[str, str, str]:
    """The names of the columns that follow a table's keys."""
    return "count" if request.sum is None else "sum", "low", "high"


def _variable(name: str, spec: VariableSpec, column: Column) -> TableVariable:
    if spec.edges or spec.ranges:
        operations.number(column, "A band or a range")
    ranges = {label: _ends(given) for label, given in (spec.ranges or {}).items()}
    groups = {label: _typed(listed, column) for label, listed in (spec.groups or {}).items()}
    if OTHER in groups:
        raise InvalidRequest(f"{OTHER} stands for the values in no group. Choose another name.")
    uses = Counter(value for values in groups.values() for value in values)
    if twice := [value for value, count in uses.items() if count > 1]:
        raise InvalidRequest(f"{twice[0]!r} is listed twice. Put each value in one group.")
    return TableVariable(name, column, tuple(map(_edge, spec.edges or ())), ranges, groups)


def _ends(given: NumberRange) -> tuple[float, float]:
    return (
        -math.inf if given.at_least is None else _edge(given.at_least),
        math.inf if given.below is None else _edge(given.below),
    )


def _edge(number: float) -> float:
    if abs(number) > 2**53:
        raise InvalidRequest("An edge must lie between -2^53 and 2^53.")
    return number


def _typed(listed: Sequence[JsonValue | None], column: Column) -> Values:
    of = repr(column.name)
    return tuple(None if one is None else typed_value(one, column.type, of=of) for one in listed)


def _checked(table: list[TableVariable], reserved: Sequence[str]) -> list[TableVariable]:
    for position, variable in enumerate(table):
        if variable.name in reserved:
            raise InvalidRequest(
                f"The files have a column {variable.name!r} of their own. Give this one another "
                "name under variables."
            )
        if twins := [other.name for other in table[:position] if other.key == variable.key]:
            raise InvalidRequest(
                f"{twins[0]!r} and {variable.name!r} come from one column. Give each its own table."
            )
    return table


def _weights(request: TablesRequest) -> Sequence[float] | None:
    if isinstance(request.weights, list):
        return request.weights
    return [1.0] * len(request.tables) if request.weights == "tables" else None


def _values(variables: Sequence[TableVariable], policy: Policy) -> Values | None:
    """Those that need a class of their own. None if they must be selected."""
    grouped = [value for item in variables for group in item.groups.values() for value in group]
    if not any(variable.shows_values for variable in variables):
        return tuple(dict.fromkeys(grouped))
    return tuple(dict.fromkeys([*_public_values(variables[0].key, policy), *grouped])) or None


def _public_values(key: Expression, policy: Policy) -> Values:
    of_type = (False, True) if key.type is ColumnType.BOOLEAN else ()
    if not isinstance(key, Column):
        return of_type
    return policy.values.get(key) or policy.proposed_values.get(key) or of_type


def _quantity(request: TablesRequest, policy: Policy) -> Quantity:
    if request.sum is None:
        return Quantity()
    with blaming("sum"):
        column = policy.column(request.sum)
        operations.number(column, "A sum")
        if not (bounds := request.bounds or policy.bounds.get(column)):
            raise InvalidRequest(
                f"Tables of sums need bounds for {column.name!r}. Give bounds, or ask the owner to "
                "declare them."
            )
    return Quantity(column, (bounds[0], bounds[1]))
