"""Made-up rows, and free queries on them."""

from typing import Any

from veilstat_client.queries import Answer
from veilstat_client.transport import Json, Resource, given, path


class Rehearsal(Resource):
    def rows(self, dataset: str, count: int = 100) -> list[Json]:
        """Rows in the dataset's public shape, drawn from its policy alone."""
        route = path("datasets", dataset, "made-up-rows")
        return list(self._transport.json("GET", route, params={"rows": count})["rows"])

    def csv(self, dataset: str, count: int = 100) -> str:
        route, accept = path("datasets", dataset, "made-up-rows"), {"Accept": "text/csv"}
        return self._transport.request("GET", route, params={"rows": count}, headers=accept).text

    def query(self, sql: str | None = None, **fields: Any) -> Answer:
        """Stands in for `client.query`, and takes `made_up_rows` too. `body` has the `cost`."""
        fields.pop("idempotency_key", None)
        reply = self._transport.json(
            "POST", path("queries", "rehearsal"), json=given(sql=sql, **fields)
        )
        return Answer(reply | {"charged": dict.fromkeys(reply["cost"], 0), "replayed": False})
