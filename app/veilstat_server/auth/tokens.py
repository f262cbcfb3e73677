"""Checks the provider's access tokens. It is imported only where an issuer is configured."""

from collections.abc import Mapping
from typing import Any

import jwt
from fastapi.concurrency import run_in_threadpool

from veilstat.core.errors import InvalidToken
from veilstat_server.auth.callers import Role
from veilstat_server.auth.people import Claims
from veilstat_server.auth.provider import Provider, Published, unreachable
from veilstat_server.settings import Settings

_ALGORITHMS = (
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA",
)  # fmt: skip
_TYPES = ("jwt", "at+jwt")  # a logout token, say, names its own
_CLOCK_SKEW_SECONDS = 30
_LONGEST_TOKEN = 2**15
_LONGEST_SUBJECT = 255
_FAULTS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "The token has expired. Sign in again.",
    jwt.ImmatureSignatureError: "The token is not valid yet. Check the service's clock.",
    jwt.InvalidIssuerError: "The token is from another issuer than VEILSTAT_OIDC_ISSUER.",
    jwt.InvalidAudienceError: "The token is for another audience than VEILSTAT_OIDC_AUDIENCE.",
}


class TokenVerifier:
    def __init__(self, settings: Settings, provider: Provider) -> None:
        self._settings, self.provider = settings, provider

    async def verify(self, credential: str) -> Claims | None:
        """None for what is no JWT, and so may be a key."""
        if (header := _header(credential)) is None:
            return None
        if header.get("alg") not in _ALGORITHMS:
            raise InvalidToken(f"A token must be signed with one of {', '.join(_ALGORITHMS)}.")
        if str(header.get("typ", "jwt")).lower().removeprefix("application/") not in _TYPES:
            raise InvalidToken("The token is not an access token.")
        key_id = header.get("kid")
        for look_up in (self.provider.published, self.provider.published_anew):
            keys = _keys_named(await look_up(), key_id)
            if keys and (claims := await run_in_threadpool(self._decode, credential, keys)):
                return claims
        if not keys and self.provider.is_down:
            raise unreachable()
        raise InvalidToken("The token is not signed with any of the provider's keys.")

    def _decode(self, token: str, keys: list[jwt.PyJWK]) -> Claims | None:
        """None if no key fits the signature."""
        for key in keys:
            try:
                payload = jwt.decode(
                    token,
                    key,
                    algorithms=_ALGORITHMS,
                    issuer=self._settings.oidc_issuer,
                    audience=self._settings.oidc_audience,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["iss", "aud", "exp", "sub"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError):
                continue
            except jwt.MissingRequiredClaimError as error:
                raise InvalidToken(f"The token lacks the claim {error.claim}.") from None
            except jwt.PyJWTError as error:
                raise InvalidToken(_FAULTS.get(type(error), "The token is malformed.")) from None
            return self._claims(payload)
        return None

    def _claims(self, payload: dict[str, Any]) -> Claims:
        subject, settings = payload["sub"], self._settings
        if not (0 < len(subject) <= _LONGEST_SUBJECT and subject.isprintable()):
            raise InvalidToken(f"A token's sub must be 1 to {_LONGEST_SUBJECT} printable letters.")
        if "cnf" in payload:
            raise InvalidToken("The token is bound to its holder's key. Send a bearer token.")
        if _is_id_token(payload):
            raise InvalidToken("The token is an ID token. Send the access token.")
        groups = _claim(payload, settings.oidc_groups_claim)
        named = groups if isinstance(groups, list) else [groups]
        roles = {role for group, role in settings.oidc_roles if group in named}
        username = payload.get("preferred_username") or payload.get("email")
        return Claims(
            issuer=payload["iss"],
            subject=subject,
            username=username if isinstance(username, str) else "",
            role=next((role for role in Role if role.value in roles), Role.NONE),
        )


def _header(credential: str) -> dict[str, Any] | None:
    if credential.count(".") != 2:
        return None
    if len(credential) > _LONGEST_TOKEN:
        raise InvalidToken(f"A token may have {_LONGEST_TOKEN:,} characters.")
    try:
        return jwt.get_unverified_header(credential)
    except jwt.PyJWTError:
        return None


def _is_id_token(payload: Mapping[str, Any]) -> bool:
    """The audience cannot tell if a provider names this service in its ID tokens too."""
    is_labelled = payload.get("typ") == "ID" or payload.get("token_use") == "id"
    return is_labelled or "at_hash" in payload or "c_hash" in payload


def _keys_named(published: Published, key_id: str | None) -> list[jwt.PyJWK]:
    return [key for key in published.keys if key_id in (None, key.key_id)]


def _claim(payload: object, name: str) -> object:
    """A name that is no claim's own is a path, as `realm_access.roles` is."""
    if not isinstance(payload, Mapping):
        return None
    first, dot, rest = name.partition(".")
    return payload.get(name) if name in payload or not dot else _claim(payload.get(first), rest)
