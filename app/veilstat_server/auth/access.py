"""Authentication, and the router that closes every route behind it."""

from dataclasses import dataclass, field
from enum import StrEnum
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
from veilstat_server.auth.db import clients
from veilstat_server.auth.keys import hash_key
from veilstat_server.db.database import Database
from veilstat_server.http.problems import documented
from veilstat_server.http.routing import LimitedRoute

_FRESH_SECONDS = 0.05  # a check this recent is not worth another read


class Role(StrEnum):
    ADMIN = "admin"
    CURATOR = "curator"
    ANALYST = "analyst"
    AUDITOR = "auditor"


@dataclass(frozen=True)
class Caller:
    id: str
    name: str
    role: Role
    key_hash: str = field(default="", compare=False, repr=False)
    """Of the key with which this request came."""

    def owns(self, owner_id: str | None) -> bool:
        """The admin counts as the owner of everything."""
        return self.role is Role.ADMIN or self.id == owner_id

    def require(self, *roles: Role) -> None:
        if self.role is not Role.ADMIN and self.role not in roles:
            needed = " or ".join([*roles, Role.ADMIN])
            raise Forbidden(f"This needs the role {needed}; this key's role is {self.role}.")


bearer = HTTPBearer(auto_error=False, scheme_name="key")

_BY_KEY = select(clients.c.id, clients.c.name, clients.c.role).where(
    clients.c.key_hash == bindparam("key_hash")
)


def authenticate(database: Database, key: str) -> Caller:
    """Looks the key up afresh each time, so that a revocation holds in every process at once."""
    with database.read() as connection:
        return _holder(connection, hash_key(key))


def confirm_key(connection: Connection, caller: Caller) -> None:
    """Raises if the key has been revoked or rotated since the request was admitted."""
    _holder(connection, caller.key_hash)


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
        request.state.caller = await run_in_threadpool(
            authenticate, request.app.state.database, credentials.credentials
        )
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
