"""The paid results that a dataset's owner keeps or deletes."""

from collections.abc import Iterator

from veilstat_client.transport import PATIENT, Json, Resource, given, path


class Results(Resource):
    def list(self, dataset: str, *, client: str | None = None) -> Iterator[Json]:
        """Each one's id, client, kind and size, newest first."""
        route = path("datasets", dataset, "results")
        return self._transport.pages(route, "results", client=client, limit=1000)

    def delete(self, dataset: str, result_id: str) -> Json:
        """By its own id or its job's. Its charge stands, and a repeat costs again."""
        return self._transport.json("DELETE", path("datasets", dataset, "results", result_id))

    def prune(self, dataset: str, *, older_than_days: float, client: str | None = None) -> Json:
        """Delete the results that have ended: with 0 days, all of them."""
        params = given(older_than_days=older_than_days, client=client)
        route = path("datasets", dataset, "results")
        return self._transport.json("DELETE", route, params=params, timeout=PATIENT)
