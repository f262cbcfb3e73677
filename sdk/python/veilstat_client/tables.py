"""Sets of tables that add up."""

from typing import Unpack

from veilstat_client.jobs import Job
from veilstat_client.requests import TablesPlanRequest, TablesRequest
from veilstat_client.transport import Json, Resource, given, once, path


class Tables(Resource):
    def release(
        self, dataset: str, *, idempotency_key: str | None = None, **fields: Unpack[TablesRequest]
    ) -> Job:
        """Pay once for a whole set. Its files are `table-0.csv` onwards, a workbook, a report."""
        route = path("datasets", dataset, "tables")
        return Job.start(
            self._transport, route, json=given(**fields), headers=once(idempotency_key)
        )

    def plan(self, dataset: str, **fields: Unpack[TablesPlanRequest]) -> Json:
        """Each table's expected error, or the epsilon that buys a `standard_error`. Free."""
        route = path("datasets", dataset, "tables", "plan")
        return self._transport.json("POST", route, json=given(**fields))
