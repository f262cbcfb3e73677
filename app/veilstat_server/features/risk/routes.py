"""Risk assessments of a dataset, or of a file that is not kept."""

from typing import Annotated

from fastapi import Form, Response, UploadFile

from veilstat.core.description import KnownColumns
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import Name
from veilstat.engines.abilities import Ability
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import read_table
from veilstat.sdc.risk.roles import with_roles
from veilstat.sdc.risk.schemas import RiskRequest
from veilstat_server.auth.access import closed_router
from veilstat_server.datasets.routes import OptionsPart
from veilstat_server.db.schema import new_id
from veilstat_server.features.pinning import pin_owned
from veilstat_server.features.risk.jobs import RISK, RiskJob
from veilstat_server.http.uploads import json_part, saved
from veilstat_server.jobs.answers import JobsDep, job_route

router = closed_router("risk")


@router.post("/datasets/{name}/risk", **job_route(RISK))
def assess_dataset_risk(name: Name, body: RiskRequest, jobs: JobsDep) -> Response:
    """Find who can be re-identified, for the owner.

    Files: `report.html`, `records.csv`, `msus.csv` and `subsets.csv`. For a table on Spark,
    k, l and t with `report.html` alone.
    """
    pinned = pin_owned(jobs, name, body.version)
    chosen = pinned.version
    if body.privacy_unit is None:
        body = body.model_copy(update={"privacy_unit": pinned.unit_for_counting()})
    body = with_roles(body, chosen.columns, pinned.known)
    body.check(chosen.columns, None if chosen.location else chosen.rows)
    if needs_rows := body.fields_that_need_rows():
        advice = f"Leave out {', '.join(needs_rows)}, or upload an extract."
        chosen.engine.require(Ability.READ_ROWS, advice)
    if chosen != pinned.dataset.latest:
        chosen.engine.require(Ability.READ_OLD_VERSIONS, "Leave out the version.")
    return jobs.submit(RISK, RiskJob(request=body), sources=[pinned.source])


@router.post("/risk", **job_route(RISK))
def assess_file_risk(
    file: UploadFile,
    spec: Annotated[str, Form(description="The body of POST /v1/datasets/{name}/risk, as JSON.")],
    jobs: JobsDep,
    options: OptionsPart = None,
) -> Response:
    """The same for a file, and for any client. The table is deleted when the job ends."""
    request, reading = json_part(RiskRequest, spec), json_part(ReadOptions, options or "{}")
    if request.version is not None:
        raise InvalidRequest("A file has no versions. Leave out the version.", field="version")
    with saved(file, jobs.settings) as path:
        stored = path.with_name(f"{new_id()}.duckdb")  # the engine tells files apart by name
        table = read_table(
            path, stored, filename=file.filename or "", options=reading, settings=jobs.settings
        )
        request = with_roles(request, table.columns, KnownColumns(labels=table.labels))
        request.check(table.columns, table.rows)
        job = RiskJob(
            request=request,
            columns=table.columns,
            labels=dict(table.labels),
            notes=table.reading.notes,
        )
        return jobs.submit(RISK, job, input_file=stored)
