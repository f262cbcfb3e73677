"""How far a released dataset is from its original."""

from typing import Unpack

from veilstat_client.jobs import Job
from veilstat_client.requests import UtilityRequest
from veilstat_client.transport import Resource, given, path


class Utility(Resource):
    def compare(self, original: str, **fields: Unpack[UtilityRequest]) -> Job:
        """Compare two datasets that you own. The job's file is `report.html`."""
        route = path("datasets", original, "utility")
        return Job.start(self._transport, route, json=given(**fields))
