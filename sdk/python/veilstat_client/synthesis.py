"""Synthetic microdata."""

from typing import Any

from veilstat_client.jobs import Job
from veilstat_client.transport import Resource, given, once, path


class Synthesis(Resource):
    def run(
        self,
        dataset: str,
        *,
        method: str = "xgboost",
        columns: list[str] | None = None,
        rows: int | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Start a job whose files are `data.csv` and `report.html`.

        `method` is `xgboost`, `forest`, `logit`, `compare` or `dp`. `options` are the request's
        other fields, such as `household`, `weight`, `stratum` and `rules`, or `epsilon` for `dp`.
        """
        body = given(method=method, columns=columns, rows=rows, **options)
        # Only a charge can be repeated without effect.
        headers = once(idempotency_key) if method == "dp" else None
        route = path("datasets", dataset, "synthesize")
        return Job(self._transport, self._transport.json("POST", route, json=body, headers=headers))

    def audit(self, dataset: str, job_id: str) -> Job:
        """For the owner: the exact utility and disclosure of a finished `dp` job's file."""
        route = path("datasets", dataset, "synthesize", "audit")
        return Job(self._transport, self._transport.json("POST", route, json={"job": job_id}))
