"""Numbers, shares and counts formatted for reports."""

import math
from numbers import Real

NO_VALUE = "\N{EN DASH}"


def number(value: float | None) -> str:
    """Whole from 100 up, and otherwise three significant digits: 45,222, 3.14, 0.00207."""
    if value is None or math.isnan(value):
        return NO_VALUE
    if 99.95 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.3g}"


def percent(share: float | None) -> str:
    """Never shows a share as 0% or 100% unless it is: in a report on risk, a few is not none."""
    if share is None or math.isnan(share):
        return NO_VALUE
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-12:
        return ">99.9%"
    return f"{100 * share:,.1f}".removesuffix(".0") + "%"


def count(amount: float, noun: str, plural: str | None = None) -> str:
    """As in "1 record", "1,204 records" and "3 people"."""
    return f"{number(amount)} {noun if amount == 1 else plural or noun + 's'}"


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return number(float(value))
    return NO_VALUE if value is None else str(value)
