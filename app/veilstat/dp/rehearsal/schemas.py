from datetime import date, datetime

from pydantic import ConfigDict, Field

from veilstat.core.columns import Column
from veilstat.core.models import ResponseBody
from veilstat.dp.queries.requests import QueryRequest
from veilstat.privacy.budgets import Charged, ChargedRho

Row = dict[str, bool | int | float | str | datetime | date | None]


class MadeUpRows(ResponseBody):
    columns: list[Column]
    """The columns that analysts see."""
    rows: list[Row]
    """Spread evenly over the policy's bounds and values, each column by itself."""


class RehearsalRequest(QueryRequest):
    """A query's body."""

    made_up_rows: int | None = Field(None, ge=1, le=200_000)
    """How many rows to make up. By default 10,000, or fewer for a very wide table."""


class Rehearsal(ResponseBody):
    """What an answer would look like. It says nothing about the real rows."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    made_up_rows: int
    """How many rows the query ran on."""
    cost: ChargedRho | Charged
    """What the real query would cost. Nothing was charged."""
    columns: list[str]
    """The names of the results."""
    rows: list[Row]
    """The results, with noise as in a real answer."""
    intervals: list[dict[str, list[int | float | None]]]
    """By row, `[low, high]` at 95%."""
    notes: list[str]
    """What a real answer on such rows would say."""
