"""Re-identification risk."""

from collections.abc import Sequence
from typing import Unpack

from veilstat_client.jobs import Job
from veilstat_client.requests import ReadOptions, RiskRequest
from veilstat_client.sources import Table, opened
from veilstat_client.transport import PATIENT, Resource, given, path, to_json


class Risk(Resource):
    def assess(
        self,
        dataset: str,
        quasi_identifiers: Sequence[str] | None = None,
        /,
        **fields: Unpack[RiskRequest],
    ) -> Job:
        """Find who in a dataset of yours can be re-identified."""
        body = given(quasi_identifiers=quasi_identifiers) | given(**fields)
        route = path("datasets", dataset, "risk")
        return Job.start(self._transport, route, json=body)

    def assess_file(
        self,
        file: Table,
        quasi_identifiers: Sequence[str] | None = None,
        /,
        read_options: ReadOptions | None = None,
        **fields: Unpack[RiskRequest],
    ) -> Job:
        """The same for a file or a data frame, which the service deletes when the job ends."""
        spec = given(quasi_identifiers=quasi_identifiers) | given(**fields)
        form = {"spec": to_json(spec), "options": to_json(read_options or {})}
        with opened(file) as content:
            return Job.start(
                self._transport, path("risk"), data=form, files={"file": content}, timeout=PATIENT
            )
