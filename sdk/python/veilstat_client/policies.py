"""Datasets' privacy policies."""

from typing import Any

from veilstat_client.transport import Json, Resource, path


class Policies(Resource):
    def set(self, dataset: str, *, privacy_unit: str | None, budget: Json, **rules: Any) -> Json:
        """Replace the policy. `rules` are `columns`, `max_rows_per_unit`, `weight` and `censor`."""
        body = {"privacy_unit": privacy_unit, "budget": budget, **rules}
        return self._transport.json("PUT", path("datasets", dataset, "policy"), json=body)

    def get(self, dataset: str) -> Json:
        return self._transport.json("GET", path("datasets", dataset, "policy"))
