"""Import and export of Google RAPPOR's files."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Form, Query, Response, UploadFile
from pydantic import ValidationError

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.core.models import Name
from veilstat.core.reports.safe_csv import csv_text
from veilstat.core.validation import invalid
from veilstat.dp.ldp.candidates import hash_candidates
from veilstat.dp.ldp.design import f_as_used, probability_as_used
from veilstat.dp.ldp.schemas import (
    Accepted,
    CollectionWithKey,
    Estimates,
    IntervalOptions,
    MapRequest,
    NewCollection,
    RapporClient,
    Time,
    TimeRange,
)
from veilstat_client.randomizers import HashDialect
from veilstat_server.auth.access import CallerDep, CuratorDep, closed_router
from veilstat_server.db.schema import now
from veilstat_server.features.ldp import windows
from veilstat_server.features.ldp.ingestion import Delivery, Sender, ingest
from veilstat_server.features.ldp.owner_routes import CollectionDep, create_collection
from veilstat_server.features.ldp.registry import Collection
from veilstat_server.http.dependencies import DatabaseDep, IdempotencyKey, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.http.uploads import json_part, saved

router = closed_router("collections")

_CSV: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
}
Client = Annotated[
    RapporClient | None,
    Form(description="The library that made the reports. Needed unless 128 f is a whole number."),
]


@router.post("/collections/import", status_code=201, responses=documented(Conflict))
def import_params(
    name: Annotated[Name, Form()],
    file: UploadFile,
    owner: CuratorDep,
    database: DatabaseDep,
    settings: SettingsDep,
    client: Client = None,
    dialect: Annotated[
        HashDialect | None, Form(alias="hash", description="By default, that of the client.")
    ] = None,
) -> CollectionWithKey:
    """Create a RAPPOR collection from a params file."""
    from veilstat.dp.ldp.google_files import GoogleFile

    with saved(file, settings) as path:
        params = GoogleFile(path, settings).params()
    _require_client(params["f"], client)
    dialect = dialect or ("java" if client == "google_java" else "python")
    options = {**params, "hash": dialect, "client": client or "veilstat"}
    try:
        request = NewCollection.model_validate({"name": name, "rappor": options})
    except ValidationError as error:
        raise invalid(error) from None
    return create_collection(request, owner, database)


@router.post("/collections/{name}/imports", responses=documented(Conflict))
def import_reports(
    kind: Annotated[Literal["reports", "counts"], Form()],
    file: UploadFile,
    collection: CollectionDep,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    client: Client = None,
    at: Annotated[Time | None, Form(description="A time in their window; by default now.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> Accepted:
    """Add a reports file or a counts file to a RAPPOR collection, whole or not at all."""
    from veilstat.dp.ldp.google_files import GoogleFile

    rappor, excess_f = collection.rappor(), _excess_f(collection, client)
    if at and not datetime.fromtimestamp(0, UTC) <= at <= now():
        raise InvalidRequest("at must be between 1970 and now.", field="at")
    with saved(file, settings) as path:
        upload = GoogleFile(path, settings)
        tally = upload.reports(rappor) if kind == "reports" else upload.counts(rappor)
    sender = Sender(collection, caller.key_hash, caller.id)
    delivery = Delivery(
        sender,
        replace(tally, excess_f=excess_f * tally.reports),
        sender.receipt("imports", idempotency_key),
        at.timestamp() if at else None,
    )
    [outcome] = ingest(database, [delivery])
    if isinstance(outcome, Exception):
        raise outcome
    return Accepted(accepted=outcome)


@router.post("/collections/{name}/estimates/map")
def estimate_from_map(
    file: UploadFile,
    collection: CollectionDep,
    database: DatabaseDep,
    settings: SettingsDep,
    spec: Annotated[
        str, Form(description="JSON: `start`, `end`, `reports_per_device`, `false_reports`.")
    ] = "{}",
) -> Estimates:
    """Estimates for the candidates of a map file."""
    from veilstat.dp.ldp.google_files import GoogleFile
    from veilstat_server.features.ldp.estimation import Estimator

    options = json_part(IntervalOptions, spec)
    with saved(file, settings) as path:
        candidates, positions = GoogleFile(path, settings).candidate_map(collection.rappor())
    return Estimator(collection, candidates, positions).estimate(database, options)


@router.get("/collections/{name}/params.csv", **_CSV)
def export_params(
    collection: CollectionDep, span: Annotated[TimeRange, Query()], database: DatabaseDep
) -> Response:
    """The params file that goes with the counts file of the same range."""
    rappor = collection.rappor()
    as_sent = windows.total(database, collection, span).as_sent(rappor)
    return _csv([list("khmpqf"), astuple(as_sent)[:6]])


@router.get("/collections/{name}/counts.csv", **_CSV)
def export_counts(
    collection: CollectionDep, span: Annotated[TimeRange, Query()], database: DatabaseDep
) -> Response:
    """A counts file. A collection with a dictionary has one row, with a count for each value."""
    return _csv(windows.total(database, collection, span).counts.tolist())


@router.post("/collections/{name}/map.csv", **_CSV)
def export_map(collection: CollectionDep, body: MapRequest) -> Response:
    """A map file for some candidates."""
    positions = (hash_candidates(collection.rappor(), body.candidates) + 1).tolist()
    return _csv([value, *row] for value, row in zip(body.candidates, positions, strict=True))


def _excess_f(collection: Collection, client: RapporClient | None) -> float:
    rappor = collection.rappor()
    _require_client(rappor.f, client)
    if client in (None, "veilstat"):
        return 0
    if any(probability_as_used(stated, client) != stated for stated in (rappor.p, rappor.q)):
        raise InvalidRequest(
            "That client rounds p and q down to 1/256, and this collection does not. Import into "
            "one that was created for that client.",
            field="client",
        )
    try:
        return replace(rappor, f=f_as_used(collection.stated_f or rappor.f, client)).f - rappor.f
    except ValueError as error:
        raise InvalidRequest(f"With f as that client rounds it: {error}", field="client") from None


def _require_client(f: float, client: RapporClient | None) -> None:
    if client is None and 128 * f % 1:
        raise InvalidRequest(
            f"Google's clients each round f = {f:g} in their own way, which shifts the shares. Set "
            "client to google_python, google_cpp, google_java or, for an exact f, veilstat.",
            field="client",
        )


def _csv(rows: Iterable[Sequence[object]]) -> Response:
    return Response(csv_text(None, rows), media_type="text/csv")
