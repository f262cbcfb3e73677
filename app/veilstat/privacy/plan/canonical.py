"""A plan as plain JSON values, so that equal questions can share a stored answer.

The form names no class, and does not depend on how a question was spelt: SQL or JSON, the order
of the terms of AND, OR and IN, or the side of a comparison on which a constant stands.
"""

import json
from datetime import date

from pydantic import JsonValue

from veilstat.core.columns import Column
from veilstat.core.values import Value
from veilstat.privacy.plan.expressions import (
    Bucket,
    Call,
    Case,
    Constant,
    DatePart,
    Expression,
    InList,
    Operation,
    StartOf,
    Window,
)
from veilstat.privacy.plan.query import Query

CANONICAL_VERSION = 2
"""Raise it when a form changes its meaning. Questions that were paid for then cost once more."""

_MIRRORED = {Operation.GREATER: Operation.LESS, Operation.AT_LEAST: Operation.AT_MOST}
_ASSOCIATIVE = (Operation.AND, Operation.OR)
_SYMMETRIC = (*_ASSOCIATIVE, Operation.EQUAL, Operation.NOT_EQUAL)


def canonical_query(query: Query) -> JsonValue:
    shown = query.presentation
    form: dict[str, JsonValue] = {
        "where": _form(query.filter),
        "keys": [[_form(k.expression), list(map(_value, k.values or ()))] for k in query.keys],
        "aggregates": [
            [item.function, _form(item.value), _form(item.filter), item.quantile]
            + ([_form(item.other)] if item.other else [])
            for item in query.aggregates
        ],
        "outputs": [[name, _form(expression)] for name, expression in shown.outputs],
        "having": _form(shown.having),
        "order": [[_form(by.expression), by.descending, by.missing_first] for by in shown.order],
        "rows": [shown.offset, shown.limit],
    }
    if query.grouping_sets:
        form["grouping_sets"] = [[*keys] for keys in query.grouping_sets]
    return form


def canonical_expression(expression: Expression) -> JsonValue:
    return _form(expression)


def _form(expression: Expression | None) -> JsonValue:
    match expression:
        case None:
            return None
        case Column(name):
            return _window_form(expression) if isinstance(expression, Window) else ["column", name]
        case Constant(value, kind):
            return ["constant", kind, _value(value)]
        case Call():
            return _call_form(expression)
        case InList(operand, values):
            return ["in", _form(operand), *sorted(map(_value, values), key=json.dumps)]
        case Case(conditions, results):
            return ["case", *map(_form, conditions + results)]
        case DatePart(operand, period):
            return ["date_part", period, _form(operand)]
        case StartOf(operand, period):
            return ["date_trunc", period, _form(operand)]
        case Bucket(operand, low, high, count):
            return ["width_bucket", _form(operand), float(low), float(high), count]


def _window_form(window: Window) -> JsonValue:
    order: JsonValue = [[_form(key), down, first] for key, down, first in window.order]
    frame: JsonValue = [*(window.frame or ())]
    partition: JsonValue = list(map(_form, window.partition))
    return ["window", window.function, _form(window.value), partition, order, frame]


def _call_form(call: Call) -> JsonValue:
    forms = list(map(_form, _terms(call)))
    if call.operation in _MIRRORED:
        return [_MIRRORED[call.operation], *reversed(forms)]
    if call.operation in _SYMMETRIC:
        forms.sort(key=json.dumps)
    return [call.operation, *forms]


def _terms(call: Call) -> list[Expression]:
    """Its operands, without the brackets in `a AND (b AND c)`."""
    terms: list[Expression] = []
    for operand in call.operands:
        if isinstance(operand, Call) and operand.operation == call.operation in _ASSOCIATIVE:
            terms += _terms(operand)
        else:
            terms.append(operand)
    return terms


def _value(value: Value | None) -> JsonValue:
    return value.isoformat() if isinstance(value, date) else value
