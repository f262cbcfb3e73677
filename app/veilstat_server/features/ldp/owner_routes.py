"""Managing and decoding collections."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import Depends
from sqlalchemy import Connection

from veilstat.core.errors import Conflict, NotFound
from veilstat.core.models import Name
from veilstat.dp.ldp import design
from veilstat.dp.ldp.schemas import (
    CollectionChange,
    CollectionList,
    CollectionPlan,
    CollectionPlanRequest,
    CollectionSummary,
    CollectionWithKey,
    DroppedWindow,
    EstimateRequest,
    Estimates,
    EstimateSeries,
    NewCollection,
    Rotation,
    SeriesRequest,
    TicketKey,
    Time,
)
from veilstat_server.auth.access import Caller, CallerDep, CuratorDep, closed_router, confirm_key
from veilstat_server.auth.access_log import AccessChange, record
from veilstat_server.db.schema import new_id
from veilstat_server.features.ldp import registry, windows
from veilstat_server.features.ldp.registry import Collection
from veilstat_server.http.admission import Lane, in_lane
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented

router = closed_router("collections")


def _owned(name: Name, caller: CallerDep, database: DatabaseDep) -> Collection:
    with database.read() as connection:
        return registry.find_owned(connection, caller, name)


CollectionDep = Annotated[Collection, Depends(_owned)]


@router.post("/collections", status_code=201, responses=documented(Conflict))
def create_collection(
    body: NewCollection, owner: CuratorDep, database: DatabaseDep
) -> CollectionWithKey:
    """Create a collection and its report key, and its ticket key if it takes tickets."""
    with database.write() as connection:
        collection = registry.create(connection, owner, body)
        record(connection, actor=owner.name, action="create_collection", detail=body.name)
        created = _with_new_key(connection, collection, overlap=timedelta())
        if body.tickets:
            created.ticket_key = registry.issue_ticket_key(connection, collection)
        return created


@router.get("/collections")
def list_collections(caller: CallerDep, database: DatabaseDep) -> CollectionList:
    """List your collections."""
    with database.read() as connection:
        owned = registry.list_owned(connection, caller)
        return CollectionList(collections=[registry.summarize(connection, one) for one in owned])


@router.post("/collections/plan")
@in_lane(Lane.PLANS)
def plan_collection(body: CollectionPlanRequest) -> CollectionPlan:
    """How many reports a design needs for a wanted precision."""
    return design.plan(body)


@router.get("/collections/{name}")
def get_collection(collection: CollectionDep, database: DatabaseDep) -> CollectionSummary:
    """A collection's parameters and its number of reports."""
    with database.read() as connection:
        return registry.summarize(connection, collection)


@router.patch("/collections/{name}")
def change_collection(
    name: Name, body: CollectionChange, caller: CallerDep, database: DatabaseDep
) -> CollectionSummary:
    """Close or reopen a collection, change its rate limits, or turn tickets on or off."""
    with database.write() as connection:
        change = body.model_dump_json(exclude_none=True)
        collection = _find_for(connection, caller, name, AccessChange.CHANGE_COLLECTION, change)
        registry.change(connection, collection, body)
        return registry.summarize(connection, registry.find_owned(connection, caller, name))


@router.delete("/collections/{name}")
def delete_collection(
    name: Name, caller: CallerDep, database: DatabaseDep, settings: SettingsDep
) -> CollectionSummary:
    """Delete a collection with its tallies, report keys and maps."""
    with database.write() as connection:
        collection = _find_for(connection, caller, name, "delete_collection")
        summary = registry.summarize(connection, collection)
        registry.remove(connection, settings, collection.id)
    database.scrub()
    return summary


@router.post("/collections/{name}/key")
def rotate_report_key(
    name: Name, caller: CallerDep, database: DatabaseDep, body: Rotation | None = None
) -> CollectionWithKey:
    """Issue a new report key. The earlier ones keep working for the overlap."""
    overlap = timedelta(days=(body or Rotation()).overlap_days)
    with database.write() as connection:
        collection = _find_for(connection, caller, name, AccessChange.ROTATE_REPORT_KEY)
        return _with_new_key(connection, collection, overlap)


@router.post("/collections/{name}/ticket-key")
def rotate_ticket_key(name: Name, caller: CallerDep, database: DatabaseDep) -> TicketKey:
    """Issue a key for the app's back end to sign tickets with. An earlier one ends at once."""
    with database.write() as connection:
        collection = _find_for(connection, caller, name, AccessChange.ROTATE_TICKET_KEY)
        return TicketKey(ticket_key=registry.issue_ticket_key(connection, collection))


@router.delete("/collections/{name}/windows/{at}")
def drop_window(name: Name, at: Time, caller: CallerDep, database: DatabaseDep) -> DroppedWindow:
    """Delete the reports of the window that holds the time `at`, which is UTC if it has no zone."""
    with database.write() as connection:
        collection = _find_for(connection, caller, name, "drop_window", at.isoformat())
        start = collection.window_of(at.timestamp())
        if not (reports := windows.drop(connection, collection.id, start, new_id())):
            raise NotFound(f"{name!r} has no reports in the window of that time.")
    return DroppedWindow(
        start=datetime.fromtimestamp(start, UTC),
        end=datetime.fromtimestamp(start + collection.window_seconds, UTC),
        reports=reports,
    )


@router.post("/collections/{name}/estimates")
def estimate_shares(
    collection: CollectionDep, database: DatabaseDep, body: EstimateRequest | None = None
) -> Estimates:
    """Shares, or a mean and quantiles, with intervals, over all windows or a range of them."""
    from veilstat_server.features.ldp.estimation import Estimator

    body = body or EstimateRequest()
    return Estimator(collection, body.candidates, quantiles=body.quantiles).estimate(database, body)


@router.post("/collections/{name}/series")
def estimate_series(
    collection: CollectionDep, database: DatabaseDep, body: SeriesRequest | None = None
) -> EstimateSeries:
    """Estimates for each window, or for each step of several."""
    from veilstat_server.features.ldp.estimation import Estimator

    body = body or SeriesRequest()
    return Estimator(collection, body.candidates, quantiles=body.quantiles).series(database, body)


def _find_for(
    connection: Connection, caller: Caller, name: str, action: str, detail: str = ""
) -> Collection:
    confirm_key(connection, caller)
    collection = registry.find_owned(connection, caller, name)
    detail = f"{name} {detail}".strip()
    record(connection, actor=caller.name, action=action, subject=name, detail=detail)
    return collection


def _with_new_key(
    connection: Connection, collection: Collection, overlap: timedelta
) -> CollectionWithKey:
    key = registry.issue_report_key(connection, collection, overlap)
    return CollectionWithKey(**dict(registry.summarize(connection, collection)), report_key=key)
