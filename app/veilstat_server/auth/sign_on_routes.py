"""What the console and the command line need in order to get a token. No key is needed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import ByteSize, ValidationError

from veilstat.core.errors import (
    Conflict,
    InvalidRequest,
    ProviderUnavailable,
    RateLimited,
    TooLarge,
    Unauthorized,
)
from veilstat_server.auth.schemas import SignOn, SignOnProvider, TokenGrant, Tokens
from veilstat_server.http.dependencies import SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.http.routing import LimitedRoute

if TYPE_CHECKING:
    from veilstat_server.auth.provider import Provider

_MOST_EXCHANGES = 8


class _OpenRoute(LimitedRoute):
    largest_body = ByteSize(2**16)  # strangers may call it


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Nothing is fetched until it is needed, so the service starts while the provider is down."""
    app.state.token_verifier = None
    if (issuer := app.state.settings.oidc_issuer) is None:
        yield
        return
    from veilstat_server.auth.provider import Provider
    from veilstat_server.auth.tokens import TokenVerifier

    async with aclosing(Provider(issuer)) as provider:
        app.state.token_verifier = TokenVerifier(app.state.settings, provider)
        app.state.token_exchanges = asyncio.Semaphore(_MOST_EXCHANGES)
        yield


router = APIRouter(
    prefix="/v1",
    tags=["clients"],
    route_class=_OpenRoute,
    lifespan=_lifespan,
    responses=documented(ProviderUnavailable),
)


@router.get("/sign-on")
async def get_sign_on(request: Request, settings: SettingsDep) -> SignOn:
    """Where and how to get an access token, if the service takes them."""
    if settings.oidc_issuer is None:
        return SignOn(provider=None)
    endpoints = (await _provider(request).published()).endpoints
    own = {
        "issuer": settings.oidc_issuer,
        "client_id": settings.oidc_client_id,
        "scope": settings.oidc_scope,
        "parameters": dict(settings.oidc_parameters),
    }
    return SignOn(provider=SignOnProvider.model_validate({**endpoints, **own}))


@router.post(
    "/sign-on/token",
    responses=documented(Unauthorized, Conflict, TooLarge, InvalidRequest, RateLimited),
)
async def exchange_grant(
    body: TokenGrant, request: Request, response: Response, settings: SettingsDep
) -> Tokens:
    """Pass a code or a refresh token on to the provider, which the console may not call itself."""
    if settings.oidc_client_id is None:
        raise Conflict("Signing in needs VEILSTAT_OIDC_ISSUER and VEILSTAT_OIDC_CLIENT_ID.")
    exchanges: asyncio.Semaphore = request.app.state.token_exchanges
    if exchanges.locked():
        raise RateLimited("Many people are signing in. Try again.", retry_after_seconds=1)
    grant = body.model_dump(exclude_none=True) | {"client_id": settings.oidc_client_id}
    async with exchanges:
        reply = await _provider(request).request_tokens(dict(settings.oidc_parameters) | grant)
    response.headers["Cache-Control"] = "no-store"
    try:
        return Tokens.model_validate(reply)
    except ValidationError:
        cause = str(reply.get("error", "no token"))[:100]
        raise Unauthorized(f"The provider refused the sign-in ({cause}). Sign in again.") from None


def _provider(request: Request) -> "Provider":
    provider: Provider = request.app.state.token_verifier.provider
    return provider
