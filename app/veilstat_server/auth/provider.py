"""What the OpenID Connect provider publishes, kept current with few requests to it."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

import httpx
import jwt
import structlog
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa

from veilstat.core.errors import ProviderUnavailable
from veilstat_server.settings import is_protected_url

log = structlog.get_logger()

FRESH_SECONDS = 300  # how long a key that the provider has withdrawn may still be accepted
TRUSTED_SECONDS = 24 * 3600  # the same, while the provider is down
PAUSE_SECONDS = 10  # after a fetch that failed, or that a doubtful token caused
_OUTAGE_SECONDS = 60
_PATIENCE_SECONDS = 5
_LARGEST_REPLY = 2**20
_SHORTEST_RSA_KEY = 2048
_REFUSALS = (400, 401, 403)
_ENDPOINTS = (
    "jwks_uri", "authorization_endpoint", "token_endpoint", "device_authorization_endpoint",
    "revocation_endpoint",
)  # fmt: skip


@dataclass(frozen=True)
class Published:
    endpoints: Mapping[str, str]
    keys: list[jwt.PyJWK]
    fetched_at: float


class _Unusable(Exception):
    """Its message is logged, so it quotes nothing that a caller sent."""


class Provider:
    """One serving process's view of it. All methods run on the event loop, and none blocks it."""

    def __init__(self, issuer: str, clock: Callable[[], float] = monotonic) -> None:
        self._issuer, self._clock = issuer, clock
        self._http = httpx.AsyncClient(headers={"Accept": "application/json"})
        self._published: Published | None = None
        self._fetch: asyncio.Task[None] | None = None
        self._failed_at = self._doubted_at = -math.inf

    @property
    def is_down(self) -> bool:
        """Whether the last fetch failed, and did so lately."""
        return self._clock() < self._failed_at + _OUTAGE_SECONDS

    async def published(self) -> Published:
        """During an outage this waits for nobody, as long as it has keys to go on with."""
        if self._age() > FRESH_SECONDS:
            self._start_fetch()
            if not self.is_down or self._age() > TRUSTED_SECONDS:
                await self._await_fetch()
        if self._published is None or self._age() > TRUSTED_SECONDS:
            raise unreachable()
        return self._published

    async def published_anew(self) -> Published:
        """For a token that no known key fits. Anybody can send those, so fetches are spaced."""
        if self._clock() >= self._doubted_at + PAUSE_SECONDS:
            self._doubted_at = self._clock()
            await self._await_fetch()  # which may have begun before the key was published
            self._start_fetch()
        await self._await_fetch()
        return await self.published()

    async def request_tokens(self, form: Mapping[str, str]) -> dict[str, Any]:
        """The token endpoint's reply, which may be a refusal."""
        url = (await self.published()).endpoints["token_endpoint"]
        try:
            return await self._json(url, form)
        except _Unusable as fault:
            log.warning("provider_unavailable", cause=str(fault))
            raise unreachable() from None

    async def aclose(self) -> None:
        if self._fetch:
            self._fetch.cancel()
        await self._http.aclose()

    def _age(self) -> float:
        return self._clock() - self._published.fetched_at if self._published else math.inf

    def _start_fetch(self) -> None:
        if self._fetch is None and self._clock() >= self._failed_at + PAUSE_SECONDS:
            self._fetch = asyncio.create_task(self._refresh())

    async def _await_fetch(self) -> None:
        if self._fetch:
            await asyncio.shield(self._fetch)  # it serves other requests too

    async def _refresh(self) -> None:
        try:
            discovery = f"{self._issuer.rstrip('/')}/.well-known/openid-configuration"
            endpoints = self._endpoints(await self._json(discovery))
            keys = await asyncio.to_thread(_signing_keys, await self._json(endpoints["jwks_uri"]))
            self._published, self._failed_at = Published(endpoints, keys, self._clock()), -math.inf
        except Exception as fault:  # whatever it sent, the next fetch must wait
            self._failed_at = self._clock()
            cause = str(fault) if isinstance(fault, _Unusable) else type(fault).__name__
            log.warning("provider_unavailable", cause=cause)
        finally:
            self._fetch = None

    def _endpoints(self, discovery: dict[str, Any]) -> dict[str, str]:
        if (issuer := discovery.get("issuer")) != self._issuer:
            raise _Unusable(f"It calls itself {issuer!r:.200}, unlike VEILSTAT_OIDC_ISSUER.")
        endpoints = {name: str(discovery[name]) for name in _ENDPOINTS if discovery.get(name)}
        if missing := set(_ENDPOINTS[:3]) - endpoints.keys():
            raise _Unusable(f"Its discovery document lacks {min(missing)}.")
        for name, url in endpoints.items():
            is_weaker = self._issuer.startswith("https:") and not url.startswith("https:")
            if is_weaker or not is_protected_url(url):
                raise _Unusable(f"Its {name} is not an https address.")
        return endpoints

    async def _json(self, url: str, form: Mapping[str, str] | None = None) -> dict[str, Any]:
        body = bytearray()
        try:
            async with (
                asyncio.timeout(_PATIENCE_SECONDS),
                self._http.stream("POST" if form else "GET", url, data=form) as reply,
            ):
                is_refusal = bool(form) and reply.status_code in _REFUSALS
                if not (reply.is_success or is_refusal):
                    raise _Unusable(f"{url} answered {reply.status_code}.")
                async for part in reply.aiter_bytes():
                    body += part
                    if len(body) > _LARGEST_REPLY:
                        raise _Unusable(f"{url} sent over {_LARGEST_REPLY:,} bytes.")
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
            raise _Unusable(f"{url} did not answer: {error!r:.200}") from None
        with suppress(ValueError):
            if isinstance(document := json.loads(body), dict):
                return document
        if is_refusal:
            return {"error": f"status {reply.status_code}"}
        raise _Unusable(f"{url} gave no JSON object.")


def unreachable() -> ProviderUnavailable:
    return ProviderUnavailable(
        "The service cannot get an answer from the sign-on provider. Try again shortly; "
        "the service's log has the cause."
    )


def _signing_keys(key_set: dict[str, Any]) -> list[jwt.PyJWK]:
    """A set with none is no outage: the provider has withdrawn them all."""
    if not isinstance(listed := key_set.get("keys"), list):
        raise _Unusable("Its key set has no list of keys.")
    try:
        keys = jwt.PyJWKSet(listed).keys
    except jwt.PyJWTError:
        return []
    return [key for key in keys if key.public_key_use in (None, "sig") and _is_sound(key.key)]


def _is_sound(key: object) -> bool:
    """Whoever reads the set could sign with a shared secret or a private key that is in it."""
    if isinstance(key, rsa.RSAPublicKey):
        return key.key_size >= _SHORTEST_RSA_KEY
    curves = ec.EllipticCurvePublicKey, ed25519.Ed25519PublicKey, ed448.Ed448PublicKey
    return isinstance(key, curves)
