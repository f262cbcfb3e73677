"""Differentially private queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from veilstat_client.transport import Json, Resource, given, once, path

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Answer:
    body: Json
    """The whole reply, with the bounds, caps and split of the cost."""

    @property
    def rows(self) -> list[Json]:
        return list(self.body["rows"])

    @property
    def intervals(self) -> list[dict[str, list[float]]]:
        """For each row, the 95% interval of each noisy value."""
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
        """The rows, with `_low` and `_high` columns for the intervals. Needs pandas."""
        import pandas

        frame = pandas.DataFrame(self.rows, columns=self.body["columns"])
        for name in dict.fromkeys(name for row in self.intervals for name in row):
            ends = [row.get(name, [None, None]) for row in self.intervals]
            frame[f"{name}_low"], frame[f"{name}_high"] = zip(*ends, strict=True)
        return frame


class Queries(Resource):
    def run(
        self,
        sql: str | None = None,
        *,
        epsilon: float | None = None,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Answer:
        """`fields` are those of POST /v1/queries, such as `mechanism`, `fresh` or `bounds`."""
        body = given(sql=sql, epsilon=epsilon, **fields)
        return Answer(
            self._transport.json("POST", path("queries"), json=body, headers=once(idempotency_key))
        )

    def plan(self, sql: str | None = None, **fields: Any) -> Json:
        """The cost and expected error for an `epsilon`, or the epsilon for a `width`. Free."""
        return self._transport.json("POST", path("queries", "plan"), json=given(sql=sql, **fields))

    def get(self, answer_id: str) -> Answer:
        """An answer that you have paid for."""
        return Answer(self._transport.json("GET", path("queries", answer_id)))

    def csv(self, answer_id: str) -> str:
        accept = {"Accept": "text/csv"}
        return self._transport.request("GET", path("queries", answer_id), headers=accept).text

    def history(self, dataset: str) -> Iterator[Json]:
        """Your earlier queries on a dataset, newest first."""
        return self._transport.pages(path("datasets", dataset, "queries"), "queries")
