"""Rules checked against a table's columns: all that a release may know for free."""

from dataclasses import dataclass

from app.errors import InvalidRequest
from app.policy.columns import Column, find_column
from app.policy.rules import ColumnRules, Rules
from app.policy.values import Value, typed_value


@dataclass(frozen=True)
class Policy:
    rules: Rules
    columns: tuple[Column, ...]
    """All columns, the hidden ones too, in the order in which they are stored."""
    visible: tuple[Column, ...]
    unit: Column | None
    weight: Column | None
    bounds: dict[Column, tuple[float, float]]
    values: dict[Column, tuple[Value | None, ...]]

    def column(self, name: str, *, field: str | None = None) -> Column:
        """A column that a release may use. A hidden one is refused just as an unknown one is."""
        return find_column(self.visible, name, field=field)


def bind_policy(rules: Rules, columns: tuple[Column, ...]) -> Policy:
    """Refuses rules that do not fit the columns."""
    bounds, values, hidden = {}, {}, set()
    for name, declared in rules.columns.items():
        column = find_column(columns, name, field=f"columns.{name}")
        if declared.bounds:
            _numeric(columns, name, f"columns.{name}.bounds")
            bounds[column] = (declared.bounds[0], declared.bounds[1])
        if declared.values:
            values[column] = _declared_values(column, declared)
        if declared.hidden:
            hidden.add(column)

    unit = weight = None
    if rules.privacy_unit is not None:
        unit = find_column(columns, rules.privacy_unit, field="privacy_unit")
    elif rules.max_rows_per_unit not in (None, 1):
        raise InvalidRequest(
            "With no privacy unit each row is one person. Name the column that says whose row "
            "it is, or leave out max_rows_per_unit.",
            field="max_rows_per_unit",
        )
    if rules.weight is not None:
        weight = _numeric(columns, rules.weight, "weight")
        if weight not in bounds or bounds[weight][0] < 0:
            raise InvalidRequest(
                f"Declare bounds for the weight column {weight.name!r}, starting at 0 or above.",
                field="weight",
            )
    if rules.censor is not None:
        _numeric(columns, rules.censor.latitude, "censor.latitude")
        _numeric(columns, rules.censor.longitude, "censor.longitude")

    visible = tuple(column for column in columns if column not in hidden)
    return Policy(rules, columns, visible, unit, weight, bounds, values)


def _numeric(columns: tuple[Column, ...], name: str, field: str) -> Column:
    column = find_column(columns, name, field=field)
    if not column.type.is_numeric:
        raise InvalidRequest(
            f"{field} needs a column of numbers, and {name!r} is of type {column.type}.",
            field=field,
        )
    return column


def _declared_values(column: Column, declared: ColumnRules) -> tuple[Value | None, ...]:
    field, of = f"columns.{column.name}.values", repr(column.name)
    values: dict[Value | None, None] = {}
    for given in declared.values or ():
        value = None if given is None else typed_value(given, column.type, of=of, field=field)
        if value in values:
            raise InvalidRequest(f"{given!r} is listed twice. List each value once.", field=field)
        values[value] = None
    return tuple(values)
