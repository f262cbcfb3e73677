"""The two routes that a report key opens. A popular app calls them thousands of times a second."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.cors import CORSMiddleware
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from app.api.dependencies import DatabaseDep
from app.api.problems import documented, invalid
from app.api.routing import LimitedRoute
from app.api.schemas import Name
from app.clients.access import authenticate, bearer
from app.clients.keys import hash_key
from app.db.database import Database
from app.errors import (
    Conflict,
    InvalidRequest,
    NotFound,
    RateLimited,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from app.local import registry
from app.local.batches import check_batch, too_many_reports
from app.local.inbox import Inbox
from app.local.ingestion import Delivery, Sender, forget_expired_receipts
from app.local.schemas import Accepted, CollectionConfig, ReportBatch
from app.local.tally import shape

DEVICE_BATCH = 100
OWNER_BATCH = 100_000
_REMEMBERED_SENDERS = 1000
_SWEEP_SECONDS = 60


class CrossOriginRoute(LimitedRoute):
    """Open to any site's pages: no cookie is involved, so a page needs the key like anyone else."""

    @cached_property
    def _cors(self) -> CORSMiddleware:
        return CORSMiddleware(
            super().handle,
            allow_origins=["*"],
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Idempotency-Key"],
            expose_headers=["Retry-After"],
            max_age=86_400,
        )

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._cors(scope, receive, send)


class Reception:
    """Remembers whose each key is, to spare a query. The commit checks the key again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._inbox = Inbox(database)
        self._senders: dict[tuple[str, str], Sender] = {}

    async def receive(self, request: Request) -> int:
        name, key = request.path_params["name"], presented_key(request)
        known_as = (name, hash_key(key))
        if sender := self._senders.get(known_as):
            # Either may only mean that the key or the collection has changed since.
            with suppress(Unauthorized, NotFound, InvalidRequest):
                return await self._deliver(sender, request)
            self._senders.pop(known_as, None)
        sender = await run_in_threadpool(identify, self._database, key, name)
        if len(self._senders) >= _REMEMBERED_SENDERS:
            self._senders.clear()
        self._senders[known_as] = sender
        return await self._deliver(sender, request)

    async def _deliver(self, sender: Sender, request: Request) -> int:
        randomizer, body = sender.collection.randomizer, await request.body()
        most = OWNER_BATCH if sender.client_id else DEVICE_BATCH
        if len(body) > most * (shape(randomizer)[1] // 4 + 100):  # not worth parsing
            raise too_many_reports(most)
        try:
            batch = check_batch(randomizer, ReportBatch.model_validate_json(body), most)
        except ValidationError as error:
            raise invalid(error) from None
        receipt = sender.receipt("reports", request.headers.get("idempotency-key"))
        return await self._inbox.deliver(Delivery(sender, batch, receipt))


def presented_key(request: Request) -> str:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthorized("Send the report key in the header Authorization: Bearer KEY.")
    return key.strip()


def identify(database: Database, key: str, name: str) -> Sender:
    """The collection that a report key, or its owner's key, may report to."""
    is_device = key.startswith(f"{registry.REPORT_KEY_PREFIX}_")
    caller = None if is_device else authenticate(database, key)
    with database.read() as connection:
        if caller:
            return Sender(registry.find_owned(connection, caller, name), hash_key(key), caller.id)
        collection = registry.find_by_report_key(connection, hash_key(key), name)
        return Sender(collection, hash_key(key), None)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async def sweep() -> None:
        while True:
            with suppress(Unavailable):
                await asyncio.to_thread(forget_expired_receipts, app.state.database)
            await asyncio.sleep(_SWEEP_SECONDS)

    app.state.reception = Reception(app.state.database)
    sweeper = asyncio.create_task(sweep())
    yield
    sweeper.cancel()


router = APIRouter(
    prefix="/v1",
    tags=["collections"],
    route_class=CrossOriginRoute,
    lifespan=_lifespan,
    responses=documented(Unauthorized, NotFound, InvalidRequest, Unavailable),
)


@router.post(
    "/collections/{name}/reports",
    response_model=Accepted,
    responses=documented(Conflict, TooLarge, RateLimited),
    # Described by hand, since FastAPI's handling of parameters would cost more than the commit.
    openapi_extra={
        "security": [{bearer.scheme_name: []}],
        "parameters": [
            {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
            {
                "name": "Idempotency-Key",
                "in": "header",
                "schema": {"type": "string"},
                "description": "128 random bits. A retry with them within 24 hours counts once.",
            },
        ],
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": ReportBatch.model_json_schema()}},
        },
    },
)
async def add_reports(request: Request) -> Response:
    """Count a batch of reports, whole or not at all: 100 with the report key, 100,000 as owner."""
    accepted = await request.app.state.reception.receive(request)
    return Response(b'{"accepted":%d}' % accepted, media_type="application/json")


@router.get("/collections/{name}/config", dependencies=[Security(bearer)])
def get_collection_config(name: Name, request: Request, database: DatabaseDep) -> CollectionConfig:
    """All that a device needs. The report key may read it."""
    return identify(database, presented_key(request), name).collection.config()
