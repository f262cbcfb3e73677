"""Synthetic microdata."""

from collections.abc import Sequence
from typing import Unpack

from veilstat_client.jobs import Job
from veilstat_client.requests import SynthesisRequest
from veilstat_client.row_files import File, census_fields
from veilstat_client.transport import Resource, given, once, path


class Synthesis(Resource):
    def run(
        self,
        dataset: str,
        *,
        margin_files: File | Sequence[File] = (),
        area_file: File | None = None,
        idempotency_key: str | None = None,
        **fields: Unpack[SynthesisRequest],
    ) -> Job:
        """Start a job whose files are `data.csv` and `report.html`.

        `margin_files` are CSV files of known counts, or folders of them, and `area_file` is one of
        small areas and their sizes.
        """
        body = given(**fields) | census_fields(margin_files, area_file, fields.get("margin_tables"))
        # Only a charge can be repeated without effect.
        headers = once(idempotency_key) if fields.get("method") == "dp" else None
        route = path("datasets", dataset, "synthesize")
        return Job.start(self._transport, route, json=body, headers=headers)

    def audit(self, dataset: str, job_id: str) -> Job:
        """For the owner: the exact utility and disclosure of a finished `dp` job's file."""
        route = path("datasets", dataset, "synthesize", "audit")
        return Job.start(self._transport, route, json={"job": job_id})
