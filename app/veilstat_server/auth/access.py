"""Authentication, and the router that closes every route behind it."""

from time import monotonic
from typing import Annotated, cast

from fastapi import APIRouter, Depends, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from sqlalchemy import Connection, bindparam, select

from veilstat.core.errors import (
    Forbidden,
    InvalidRequest,
    NotFound,
    RateLimited,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from veilstat_server.auth.callers import Caller as Caller
from veilstat_server.auth.callers import Role as Role
from veilstat_server.auth.db import clients
from veilstat_server.auth.keys import hash_key
from veilstat_server.auth.people import sign_on
from veilstat_server.db.database import Database
from veilstat_server.http.problems import documented
from veilstat_server.http.routing import LimitedRoute

_FRESH_SECONDS = 0.05  # a check this recent is not worth another read

bearer = HTTPBearer(auto_error=False, scheme_name="key")

_BY_KEY = select(clients.c.id, clients.c.name, clients.c.role).where(
    clients.c.key_hash == bindparam("key_hash")
)


async def identify(request: Request, credential: str) -> Caller:
    """The holder of a key or, where an issuer is configured, of an access token."""
    state = request.app.state
    if state.token_verifier and (claims := await state.token_verifier.verify(credential)):
        return await run_in_threadpool(sign_on, state.database, claims)
    return await run_in_threadpool(authenticate, state.database, credential)


def authenticate(database: Database, key: str) -> Caller:
    """Looks the key up afresh each time, so that a revocation holds in every process at once."""
    with database.read() as connection:
        return _holder(connection, hash_key(key))


def confirm_key(connection: Connection, caller: Caller) -> None:
    """Raises if the key has been revoked or rotated since the request was admitted.

    So it does if a token's client has been disabled, or given another role by the admin.
    """
    if not caller.has_token:
        _holder(connection, caller.key_hash)
    elif connection.execute(_BY_KEY, {"key_hash": caller.key_hash}).first() is None:
        raise Unauthorized(f"Your client {caller.name} has been disabled, or given another role.")


def _holder(connection: Connection, key_hash: str) -> Caller:
    row = connection.execute(_BY_KEY, {"key_hash": key_hash}).first()
    if row is None:
        raise Unauthorized("The key is not known. It may have been rotated or revoked.")
    return Caller(row.id, row.name, Role(row.role), key_hash)


class ClosedRoute(LimitedRoute):
    """Refuses a stranger before reading the body, which a dependency could not do."""

    async def admit(self, request: Request) -> None:
        credentials = await bearer(request)
        if credentials is None:
            raise Unauthorized("Send your key in the header Authorization: Bearer KEY.")
        request.state.admitted_at = monotonic()
        request.state.caller = caller = await identify(request, credentials.credentials)
        if caller.role is Role.NONE and self.name != "get_identity":
            raise Forbidden(f"Your client {caller.name} has no role. Ask the admin for one.")
        if request.method == "POST" and "version" in request.query_params:
            # Were it ignored, the caller would take the latest rows for those of that version.
            raise InvalidRequest("Give version in the body, not in the address.", field="version")


def closed_router(tag: str) -> APIRouter:
    """A router under /v1 whose routes all need a client's key."""
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=ClosedRoute,
        dependencies=[Security(bearer)],
        responses=documented(
            Unauthorized, Forbidden, NotFound, TooLarge, InvalidRequest, RateLimited, Unavailable
        ),
    )


async def _caller(request: Request) -> Caller:
    """Checks the key again after a slow body, which its sender can delay at will."""
    caller = cast(Caller, request.state.caller)

    def confirm() -> None:
        with request.app.state.database.read() as connection:
            confirm_key(connection, caller)

    if monotonic() - request.state.admitted_at > _FRESH_SECONDS:
        await run_in_threadpool(confirm)
    return caller


async def _admin(request: Request) -> Caller:
    caller = await _caller(request)
    caller.require(Role.ADMIN)
    return caller


async def _curator(request: Request) -> Caller:
    caller = await _caller(request)
    caller.require(Role.CURATOR)
    return caller


CallerDep = Annotated[Caller, Depends(_caller)]
AdminDep = Annotated[Caller, Depends(_admin)]
CuratorDep = Annotated[Caller, Depends(_curator)]
