"""Builds expressions, checking their types. SQL and JSON both come through here."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from itertools import pairwise

from veilstat.core.columns import ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.values import Value, typed_value
from veilstat.privacy.plan.decimals import is_whole
from veilstat.privacy.plan.expressions import (
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    Period,
    StartOf,
    describe,
)
from veilstat.privacy.plan.folding import folded, on_text
from veilstat.privacy.plan.work import within_limit

MAX_LIST_LENGTH = 10_000
MAX_BUCKETS = 10_000
# With longer text as a key or as the result of a choice, an analyst could make one person's rows
# cost far more time or memory than others'.
MAX_LABEL_BYTES = 200

NULL = Constant(None, ColumnType.TEXT)  # takes its type from what it meets

_LONGEST_TEXT = 2**30
_WILDCARDS = {"%": ".*", "_": "."}
_TIMES = (ColumnType.DATE, ColumnType.TIMESTAMP)
_NUMBERS = (ColumnType.INTEGER, ColumnType.NUMBER)
# Python reads more than SQL does, and takes the zone of '2021-01-01+02:00' for a time of day.
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00(:00(\.0+)?)?(Z|\+00(:?00)?)?")


def constant(value: Value | None) -> Constant:
    match value:
        case None:
            return NULL
        case bool():
            kind = ColumnType.BOOLEAN
        case int() | float():
            is_integer = isinstance(value, int) and abs(value) < 2**63
            kind = ColumnType.INTEGER if is_integer else ColumnType.NUMBER
        case date():
            kind = ColumnType.TIMESTAMP if isinstance(value, datetime) else ColumnType.DATE
        case str():
            kind = ColumnType.TEXT
    return Constant(typed_value(value, kind, of="a constant"), kind)


def fitted(value: Value, kind: ColumnType, *, of: str) -> Value:
    """A query's constant as a value of type `kind`. `of` names what it meets, for a refusal."""
    if kind is ColumnType.BOOLEAN and type(value) is int and value in (0, 1):
        return bool(value)
    if kind is ColumnType.DATE and (midnight := _MIDNIGHT.fullmatch(str(value))):
        value = midnight[1]
    typed = typed_value(value, kind, of=of)
    if kind in _TIMES and isinstance(value, str) and not _TIME.fullmatch(value):
        raise InvalidRequest(
            f"{value!r:.100} does not fit {of}. Write a date as '2024-01-31', and a time as "
            "'2024-01-31 12:00:00' or, with its zone, as '2024-01-31 12:00:00+02:00'."
        )
    return typed


def condition(expression: Expression) -> Expression:
    return _of_type(expression, (ColumnType.BOOLEAN,), "A condition")


def number(expression: Expression, user: str) -> Expression:
    return _of_type(expression, _NUMBERS, user)


def time(expression: Expression, user: str) -> Expression:
    return _of_type(expression, _TIMES, user)


def logical(operation: Operation, *operands: Expression) -> Expression:
    """AND, OR or NOT."""
    if len(operands) == 1 and operation is not Operation.NOT:
        return condition(operands[0])
    return Call(operation, tuple(map(condition, operands)), ColumnType.BOOLEAN)


def all_of(*conditions: Expression | None) -> Expression | None:
    present = [item for item in conditions if item is not None]
    return logical(Operation.AND, *present) if present else None


def is_null(operand: Expression) -> Expression:
    return Call(Operation.IS_NULL, (operand,), ColumnType.BOOLEAN)


def is_not_null(operand: Expression) -> Expression:
    return Call(Operation.IS_NOT_NULL, (operand,), ColumnType.BOOLEAN)


def compare(operation: Operation, left: Expression, right: Expression) -> Expression:
    if NULL in (left, right):
        raise InvalidRequest("Nothing equals or exceeds NULL. Use IS NULL or IS NOT NULL.")
    return Call(operation, alike((left, right))[0], ColumnType.BOOLEAN)


def between(operand: Expression, low: Expression, high: Expression) -> Expression:
    ends = compare(Operation.AT_LEAST, operand, low), compare(Operation.AT_MOST, operand, high)
    return within_limit(logical(Operation.AND, *ends))


def is_in(operand: Expression, values: Sequence[Value | None]) -> Expression:
    if not 0 < len(values) <= MAX_LIST_LENGTH:
        raise InvalidRequest(f"IN takes 1 to {MAX_LIST_LENGTH:,} values.")
    typed, of = [], describe(operand)
    for value in values:
        if value is None:
            raise InvalidRequest("IN cannot match NULL. Add OR ... IS NULL.")
        typed.append(fitted(value, operand.type, of=of))
    return InList(operand, tuple(dict.fromkeys(typed)))


def is_among(operand: Expression, values: Sequence[Value | None]) -> Expression:
    """For values that are already typed, such as declared ones. None matches a missing value."""
    present = tuple(value for value in values if value is not None)
    tests: list[Expression] = [InList(operand, present)] if present else []
    if None in values:
        tests.append(is_null(operand))
    return logical(Operation.OR, *tests)


def like(operand: Expression, pattern: str, escape: str = "") -> Expression:
    """In linear time. An engine's own LIKE backtracks, and could be made slow on one chosen row."""
    text = pattern.strip("%")
    searched = _of_type(operand, (ColumnType.TEXT,), "LIKE")
    if "%" in text or "_" in text or (escape and escape in pattern):
        regex = constant(_regex(pattern, escape))
        return within_limit(on_text(Operation.MATCHES, searched, regex, kind=ColumnType.BOOLEAN))
    operation = {
        (False, False): Operation.EQUAL,
        (False, True): Operation.STARTS_WITH,
        (True, False): Operation.ENDS_WITH,
        (True, True): Operation.CONTAINS,
    }[pattern.startswith("%"), pattern.endswith("%")]
    return search(operation, searched, text)


def _regex(pattern: str, escape: str) -> str:
    if len(pattern.encode()) > MAX_LABEL_BYTES:
        raise InvalidRequest(f"With _, an inner % or ESCAPE, LIKE takes {MAX_LABEL_BYTES} bytes.")
    parts, letters = [], iter(pattern)
    for letter in letters:
        if letter in _WILDCARDS and letter != escape:
            parts.append(_WILDCARDS[letter])
        elif plain := next(letters, "") if letter == escape else letter:
            parts.append(f"\\x{{{ord(plain):x}}}")
        else:
            raise InvalidRequest("The pattern of LIKE ends with its ESCAPE character.")
    return "(?s)" + "".join(parts)


def substring(operand: Expression, start: float, length: float | None) -> Expression:
    """Counted in characters, from 1."""
    length = _LONGEST_TEXT if length is None else length
    if not (isinstance(start, int) and isinstance(length, int)) or not (
        1 <= start <= _LONGEST_TEXT and 0 <= length <= _LONGEST_TEXT
    ):
        raise InvalidRequest("SUBSTRING takes a whole start from 1, and a whole length from 0.")
    text, ends = _of_type(operand, (ColumnType.TEXT,), "SUBSTRING"), map(constant, (start, length))
    return within_limit(on_text(Operation.SUBSTRING, text, *ends, kind=ColumnType.TEXT))


def ending(operand: Expression, length: float) -> Expression:
    if not (isinstance(length, int) and 0 <= length <= _LONGEST_TEXT):
        raise InvalidRequest("RIGHT takes a whole length from 0.")
    text = _of_type(operand, (ColumnType.TEXT,), "RIGHT")
    return within_limit(on_text(Operation.RIGHT, text, constant(length), kind=ColumnType.TEXT))


def length_of(operand: Expression) -> Expression:
    text = _of_type(operand, (ColumnType.TEXT,), "LENGTH")
    return within_limit(on_text(Operation.LENGTH, text, kind=ColumnType.INTEGER))


def search(operation: Operation, operand: Expression, part: str) -> Expression:
    """EQUAL, STARTS_WITH, ENDS_WITH or CONTAINS."""
    text = _of_type(operand, (ColumnType.TEXT,), "A search")
    return within_limit(on_text(operation, text, constant(part), kind=ColumnType.BOOLEAN))


def change_case(operation: Operation, operand: Expression) -> Expression:
    text = _of_type(operand, (ColumnType.TEXT,), operation.upper())
    return within_limit(on_text(operation, text, kind=ColumnType.TEXT))


def arithmetic(operation: Operation, *operands: Expression) -> Expression:
    checked = tuple(number(operand, operation.upper()) for operand in operands)
    return folded(Call(operation, checked, ColumnType.NUMBER))


def remainder(operand: Expression, divisor: Expression) -> Expression:
    """Other operands could make it take a hundred times as long on one chosen row."""
    by = divisor.value if isinstance(divisor, Constant) else None
    if not (is_whole(number(operand, "%")) and type(by) is int and 0 < by <= 2**53):
        raise InvalidRequest("% takes a whole number, and a whole constant above 0: FLOOR(x) % 7.")
    return arithmetic(Operation.MODULO, operand, divisor)


def as_double(operand: Expression) -> Expression:
    """Arithmetic on a quotient is that of doubles, and no longer that of decimals."""
    return arithmetic(Operation.DIVIDE, operand, constant(1))


def as_number(test: Expression) -> Expression:
    return case([test, logical(Operation.NOT, test)], [constant(1), constant(0), NULL])


def rounded(operand: Expression, digits: float) -> Expression:
    if digits not in range(-15, 16):
        raise InvalidRequest("ROUND takes a whole number of digits, from -15 to 15.")
    if digits == 0:
        return arithmetic(Operation.ROUND, operand)
    there, back = Operation.MULTIPLY, Operation.DIVIDE
    if digits < 0:
        there, back = back, there
    step = constant(10 ** abs(digits))
    return arithmetic(back, arithmetic(Operation.ROUND, arithmetic(there, operand, step)), step)


def null_if(operand: Expression, unwanted: Expression) -> Expression:
    return case([compare(Operation.EQUAL, operand, unwanted)], [NULL, operand])


def case(conditions: Sequence[Expression], results: Sequence[Expression]) -> Expression:
    return within_limit(Case(tuple(map(condition, conditions)), *_options(results)))


def band_labels(edges: Sequence[float]) -> list[str]:
    """For the bands below, between and above rising edges."""
    between = (f"[{low}, {high})" for low, high in pairwise(edges))
    return [f"<{edges[0]}", *between, f">={edges[-1]}"]


def coalesce(operands: Sequence[Expression]) -> Expression:
    return Call(Operation.COALESCE, *_options(operands))


def date_part(period: str, operand: Expression) -> Expression:
    return DatePart(_of_type(operand, _TIMES, "A date part"), _period(period, tuple(Period)))


def start_of(period: str, operand: Expression) -> Expression:
    chosen = _period(period, tuple(p for p in Period if p not in (Period.DOW, Period.ISODOW)))
    kind = ColumnType.TIMESTAMP if chosen in (Period.HOUR, Period.MINUTE) else ColumnType.DATE
    return StartOf(_of_type(operand, _TIMES, "DATE_TRUNC"), chosen, kind)


def bucket(operand: Expression, low: float, high: float, count: float) -> Expression:
    if not (1e-100 < high - low < 1e100 and 1 <= count <= MAX_BUCKETS and count == int(count)):
        raise InvalidRequest(
            f"Write WIDTH_BUCKET(column, low, high, count), with low below high and a whole count "
            f"of up to {MAX_BUCKETS:,}."
        )
    return Bucket(number(operand, "WIDTH_BUCKET"), float(low), float(high), int(count))


def _period(name: str, allowed: tuple[Period, ...]) -> Period:
    if name.lower() not in allowed:
        raise InvalidRequest(f"{name!r} is not supported here. Use one of {', '.join(allowed)}.")
    return Period(name.lower())


def _of_type(expression: Expression, kinds: tuple[ColumnType, ...], user: str) -> Expression:
    if expression.type not in kinds:
        raise InvalidRequest(
            f"{user} needs a value of type {' or '.join(kinds)}, and {describe(expression)} is "
            f"of type {expression.type}."
        )
    return expression


def _options(operands: Sequence[Expression]) -> tuple[tuple[Expression, ...], ColumnType]:
    texts = (operand.value for operand in operands if isinstance(operand, Constant))
    if any(isinstance(text, str) and len(text.encode()) > MAX_LABEL_BYTES for text in texts):
        raise InvalidRequest(
            f"Text that CASE, IF or COALESCE gives may be {MAX_LABEL_BYTES} bytes long."
        )
    return alike(operands)


def alike(operands: Sequence[Expression]) -> tuple[tuple[Expression, ...], ColumnType]:
    """The operands in one type. Constants adapt; a row's value only ever widens to a number."""
    known = [operand for operand in operands if operand != NULL] or [NULL]
    model = next((operand for operand in known if not isinstance(operand, Constant)), known[0])
    kind = model.type
    if kind.is_numeric and any(operand.type is ColumnType.NUMBER for operand in known):
        kind = ColumnType.NUMBER

    name = describe(model)

    def adapted(operand: Expression) -> Expression:
        if isinstance(operand, Constant):
            if operand.value is None:
                return Constant(None, kind)
            return Constant(fitted(operand.value, kind, of=name), kind)
        return _of_type(operand, _NUMBERS if kind.is_numeric else (kind,), name)

    return tuple(map(adapted, operands)), kind
