"""Differentially private queries, and free rehearsals of them on made-up rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from veilstat_client.requests import PlanRequest, QueryRequest, RehearsalRequest
from veilstat_client.transport import Json, Resource, given, once, path

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Answer:
    body: Json
    """The whole reply, with the bounds, caps and split of the cost."""

    @property
    def rows(self) -> list[Json]:
        """A result is None if the noise hides it."""
        return list(self.body["rows"])

    @property
    def intervals(self) -> list[dict[str, list[float | None]]]:
        """For each row, `[low, high]` at 95% for each noisy value. An open end is None."""
        return list(self.body["intervals"])

    @property
    def charged(self) -> dict[str, float]:
        return dict(self.body["charged"])

    @property
    def replayed(self) -> bool:
        return bool(self.body["replayed"])

    @property
    def notes(self) -> list[str]:
        return list(self.body["notes"])

    def to_frame(self) -> "pandas.DataFrame":
        """The rows, with `_low` and `_high` columns for the intervals. Needs pandas.

        Numbers are `Int64` or `Float64`. A hidden value and an open end are `pandas.NA`.
        """
        import pandas

        rows, noisy = self.rows, self._noisy()
        columns = {
            name: _nullable([row[name] for row in rows], is_noisy=name in noisy)
            for name in self.body["columns"]
        }
        for title, ends in self.interval_columns().items():
            columns[title] = _nullable(ends, is_noisy=True)
        return pandas.DataFrame(columns)

    def interval_columns(self) -> dict[str, list[float | None]]:
        """The intervals' ends, as `NAME_low` and `NAME_high` for each noisy result."""
        columns: dict[str, list[float | None]] = {}
        for name in self._noisy():
            pairs = [row.get(name, (None, None)) for row in self.body["intervals"]]
            for end, title in enumerate((f"{name}_low", f"{name}_high")):
                while title in columns or title in self.body["columns"]:  # as pay_low may be
                    title += "_"
                columns[title] = [pair[end] for pair in pairs]
        return columns

    def _noisy(self) -> list[str]:
        """Rehearsals, and answers that version 0.1.0 stored, do not list them."""
        shown = (name for row in self.body["intervals"] for name in row)
        return list(self.body.get("noisy") or dict.fromkeys(shown))


def _nullable(values: list[Any], *, is_noisy: bool) -> "pandas.Series":
    """Left to itself, pandas would round whole numbers beside a null, or keep them as objects."""
    import pandas

    kinds = {type(value) for value in values if value is not None}
    if kinds in ({int}, {bool}):
        return pandas.Series(values, dtype="Int64" if int in kinds else "boolean")
    if is_noisy or float in kinds:  # JSON spells an infinite number as text
        return pandas.Series([v if v is None else float(v) for v in values], dtype="Float64")
    return pandas.Series(values)


class Queries(Resource):
    def run(
        self,
        sql: str | None = None,
        /,
        idempotency_key: str | None = None,
        **fields: Unpack[QueryRequest],
    ) -> Answer:
        """Pay for a noisy answer."""
        body = given(sql=sql) | given(**fields)
        return Answer(
            self._transport.json("POST", path("queries"), json=body, headers=once(idempotency_key))
        )

    def plan(self, sql: str | None = None, /, **fields: Unpack[PlanRequest]) -> Json:
        """The cost and expected error for an `epsilon`, or the epsilon for a `width`. Free."""
        body = given(sql=sql) | given(**fields)
        return self._transport.json("POST", path("queries", "plan"), json=body)

    def get(self, answer_id: str) -> Answer:
        """An answer that you have paid for."""
        return Answer(self._transport.json("GET", path("queries", answer_id)))

    def csv(self, answer_id: str) -> str:
        accept = {"Accept": "text/csv"}
        return self._transport.request("GET", path("queries", answer_id), headers=accept).text

    def history(self, dataset: str) -> Iterator[Json]:
        """Your earlier queries on a dataset, newest first."""
        return self._transport.pages(path("datasets", dataset, "queries"), "queries")


class Rehearsal(Resource):
    def rows(self, dataset: str, count: int = 100) -> list[Json]:
        """Rows in the dataset's public shape, drawn from its policy alone."""
        route = path("datasets", dataset, "made-up-rows")
        return list(self._transport.json("GET", route, params={"rows": count})["rows"])

    def csv(self, dataset: str, count: int = 100) -> str:
        route, accept = path("datasets", dataset, "made-up-rows"), {"Accept": "text/csv"}
        return self._transport.request("GET", route, params={"rows": count}, headers=accept).text

    def query(
        self,
        sql: str | None = None,
        /,
        idempotency_key: str | None = None,
        **fields: Unpack[RehearsalRequest],
    ) -> Answer:
        """Stands in for `client.query`, so it ignores `idempotency_key`. `body` has the `cost`."""
        body = given(sql=sql) | given(**fields)
        reply = self._transport.json("POST", path("queries", "rehearsal"), json=body)
        return Answer(reply | {"charged": dict.fromkeys(reply["cost"], 0), "replayed": False})
