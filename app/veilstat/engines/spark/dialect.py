"""Writes a statement so that Spark gives exactly DuckDB's result, and fails on no row."""

from datetime import date
from functools import cache

import duckdb
from sqlglot import ErrorLevel, exp

from veilstat.core.columns import ColumnType
from veilstat.core.values import Value
from veilstat.engines.censoring import double
from veilstat.engines.expressions import ROUNDS, Sql, binary, call, case, cast, integer
from veilstat.engines.session import Statement

_ALL_WHOLE_FROM = 2.0**52
_WEEKDAYS = {"DOW": ("DOW", 1), "ISODOW": ("DOW_ISO", 0)}


def for_spark(statement: Statement) -> tuple[str, dict[str, object]]:
    """The SQL, and its parameters."""
    parameters = dict(statement.parameters)
    for node in reversed(list(statement.select.dfs())):  # operands before their operations
        parent, key, index = node.parent, node.arg_key, node.index
        if parent and key and (rewritten := _rewritten(node, parameters)):
            parent.set(key, rewritten, index)
    sql = statement.select.sql("spark", unsupported_level=ErrorLevel.RAISE, copy=False)
    return sql, {name: _sent(value) for name, value in parameters.items()}


def _rewritten(node: Sql, parameters: dict[str, Value]) -> Sql | None:
    match node:
        case exp.Cast() if node.meta.get(ROUNDS):  # Spark's cast cuts the fraction off
            return cast(call("RINT", node.this), ColumnType.INTEGER)
        case exp.Cast() if node.is_type(exp.DataType.Type.INT128):
            return exp.cast(call("RINT", node.this), "DECIMAL(38, 0)")
        case exp.Floor() | exp.Ceil():
            return _as_double(node)
        case exp.Anonymous(name="LIST_REDUCE", expressions=[pair, function]):
            lists = (call("ARRAY", item) for item in pair.expressions)
            return call("GET", call("ZIP_WITH", *lists, function), integer(0))
        case exp.Anonymous(name="GREATEST", expressions=[only]):
            return exp.Paren(this=only)
        case exp.Anonymous(name="LIST_EXTRACT", expressions=[options, place]):
            return _as_case(options.expressions, place.expressions)
        case exp.Anonymous(name="HASH"):
            return call("XXHASH64", *node.expressions)
        case exp.Extract() if node.name in _WEEKDAYS:
            field, first = _WEEKDAYS[node.name]
            day = exp.Extract(this=exp.var(field), expression=node.expression)
            return binary(exp.Sub, day, integer(first))
        case exp.Lower() | exp.Upper():
            # Spark's own functions turn one letter into several, and look at its neighbours.
            names = f"{node.key}_from", f"{node.key}_to"
            parameters.update(zip(names, _letters(node.key), strict=True))
            tables = (cast(exp.Placeholder(this=name), ColumnType.TEXT) for name in names)
            return call("TRANSLATE", node.this, *tables)
    return None


def _as_double(rounding: Sql) -> Sql:
    """Spark's FLOOR and CEIL give a 64-bit integer, which not every double fits."""

    def rounded(number: Sql) -> Sql:
        fits = binary(exp.LT, exp.Abs(this=number.copy()), double(_ALL_WHOLE_FROM))
        whole = cast(call(rounding.key.upper(), number.copy()), ColumnType.NUMBER)
        return case([(fits, whole)], number)

    if not any(inner.name in ("FLOOR", "CEIL") for inner in rounding.find_all(exp.Anonymous)):
        return rounded(rounding.this)
    # Written three times at every level, a nested operand would grow without bound.
    name = exp.to_identifier("operand")
    each = exp.Lambda(this=rounded(exp.column(name)), expressions=[name.copy()])
    return call("GET", call("TRANSFORM", call("ARRAY", rounding.this), each), integer(0))


def _as_case(options: list[Sql], places: list[Sql]) -> Sql:
    """The CASE that a place in a list stands for. Spark would build that list for every row."""
    conditions = [place.unnest().this.this for place in places[1:]]
    otherwise, *results = options
    if isinstance(test := conditions[0], exp.Anonymous) and test.name == "ISNAN":
        return call("NANVL", otherwise, *results)
    return case(list(zip(conditions, results, strict=True))[::-1], otherwise)


@cache
def _letters(function: str) -> tuple[str, str]:
    """The characters that DuckDB's `lower` or `upper` changes, and what they become."""
    letters = "".join(map(chr, [*range(1, 0xD800), *range(0xE000, 0x20000)]))
    with duckdb.connect() as connection:
        [(changed,)] = connection.execute(f"SELECT {function}(?)", [letters]).fetchall()
    pairs = {old: new for old, new in zip(letters, changed, strict=True) if old != new}
    return "".join(pairs), "".join(pairs.values())


def _sent(value: Value) -> object:
    """Each parameter stands in a cast. As bytes, text is safe from any quoting on the way."""
    if isinstance(value, date):
        return value.isoformat()  # the client would read a datetime in its own time zone
    return value.encode() if isinstance(value, str) else value
