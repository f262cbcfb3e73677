"""How far a released dataset is from its original."""

from collections.abc import Mapping, Sequence

from veilstat_client.jobs import Job
from veilstat_client.transport import Resource, given, path


class Utility(Resource):
    def compare(
        self,
        original: str,
        *,
        released: str,
        version: int | None = None,
        columns: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        weight: str | None = None,
        released_weight: str | None = None,
        hierarchies: Mapping[str, Sequence[Sequence[str]]] | None = None,
    ) -> Job:
        """Compare two datasets that you own. The job's file is `report.html`."""
        body = given(
            released=released,
            version=version,
            columns=columns,
            categorical=categorical,
            weight=weight,
            released_weight=released_weight,
            hierarchies=hierarchies,
        )
        route = path("datasets", original, "utility")
        return Job(self._transport, self._transport.json("POST", route, json=body))
