"""The two routes that a report key opens."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial

from fastapi import APIRouter, FastAPI, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.cors import CORSMiddleware
from starlette.types import Receive, Scope, Send

from veilstat.core.errors import (
    Conflict,
    Forbidden,
    InvalidRequest,
    NotFound,
    RateLimited,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from veilstat.core.models import Name
from veilstat.dp.ldp.schemas import Accepted, CollectionConfig, ReportBatch
from veilstat_server.auth.access import Caller, bearer, identify
from veilstat_server.auth.keys import hash_key
from veilstat_server.db.database import Database
from veilstat_server.db.group_commit import GroupCommit
from veilstat_server.features.ldp import receipts, registry, tickets
from veilstat_server.features.ldp.fast_path import KnownSenders
from veilstat_server.features.ldp.ingestion import Delivery, Sender, ingest
from veilstat_server.features.ldp.rate_limits import AddressLimiter
from veilstat_server.http.dependencies import IdempotencyKey
from veilstat_server.http.problems import documented
from veilstat_server.http.routing import LimitedRoute

_SWEEP_SECONDS = 60
_PAUSE_SECONDS = 0.005  # lets waiting writers in


class DeviceRoute(LimitedRoute):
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

    async def admit(self, request: Request) -> None:
        if (credentials := await bearer(request)) is None:
            raise Unauthorized("Send the report key in the header Authorization: Bearer KEY.")
        key, name = credentials.credentials.strip(), request.path_params["name"]
        is_device = key.startswith(f"{registry.REPORT_KEY_PREFIX}_")
        caller = None if is_device else await identify(request, key)
        request.state.has_token = bool(caller and caller.has_token)
        database = request.app.state.database
        request.state.sender = await run_in_threadpool(_sender, database, caller, key, name)


def _sender(database: Database, caller: Caller | None, key: str, name: str) -> Sender:
    """The collection that a report key, or its owner, may report to."""
    with database.read() as connection:
        if caller:
            return Sender(registry.find_owned(connection, caller, name), caller.key_hash, caller.id)
        collection = registry.find_by_report_key(connection, hash_key(key), name)
        return Sender(collection, hash_key(key), None)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    database, addresses = app.state.database, AddressLimiter(app.state.settings.proxy_hops)

    async def sweep() -> None:
        while True:
            addresses.forget_idle(now := time.time())
            with suppress(Unavailable):
                await asyncio.to_thread(receipts.forget_expired, database, now)
                while await asyncio.to_thread(tickets.forget_some_expired, database, now):
                    await asyncio.sleep(_PAUSE_SECONDS)
            await asyncio.sleep(_SWEEP_SECONDS)

    app.state.addresses = addresses
    app.state.group_commit = GroupCommit(partial(ingest, database, addresses=addresses))
    app.state.known_senders = KnownSenders(app.state.settings.max_body_size)
    # Requests that wait for a commit set off full collections; those need not walk every module.
    gc.freeze()
    sweeper = asyncio.create_task(sweep())
    yield
    sweeper.cancel()


router = APIRouter(
    prefix="/v1",
    tags=["collections"],
    route_class=DeviceRoute,
    dependencies=[Security(bearer)],
    lifespan=_lifespan,
    responses=documented(Unauthorized, NotFound, InvalidRequest, Unavailable),
)


@router.post(
    "/collections/{name}/reports", responses=documented(Forbidden, Conflict, TooLarge, RateLimited)
)
async def add_reports(
    name: Name, body: ReportBatch, request: Request, idempotency_key: IdempotencyKey = None
) -> Accepted:
    """Count a batch of reports, whole or not at all: 100 with the report key, 100,000 as owner.

    With the report key, `Idempotency-Key` must be 128 random bits. It expires after 24 hours or,
    if the reports name their `window`, not before that window has stopped taking them.

    A ticket that is missing, forged, used or for another window gets 403. With the report key,
    bits that no honest device would send get 422.
    """
    state, sender = request.app.state, request.state.sender
    if not request.state.has_token:  # the fast path would not see it expire
        state.known_senders.remember(request.scope, sender)
    address = state.addresses.pseudonym(request.scope)
    delivery = Delivery.of_reports(sender, body, idempotency_key, address)
    return Accepted(accepted=await state.group_commit.deliver(delivery))


@router.get("/collections/{name}/config")
async def get_collection_config(name: Name, request: Request) -> CollectionConfig:
    """All that a device needs. The report key may read it."""
    sender: Sender = request.state.sender
    return sender.collection.config()
