"""Calls to the sign-on provider: the device flow of RFC 8628, and what renewal shares with it."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import httpx

from veilstat_client.errors import SignOnFailed, Unreachable
from veilstat_client.transport import Json, certificates

_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_PATIENCE_SECONDS = 15
_USUAL_INTERVAL_SECONDS = _SLOWER_SECONDS = 5
_USUAL_LIFE_SECONDS = 600


def device_flow(provider: Json, show: Callable[[str, str], object]) -> Json:
    """Calls `show` with an address and a code, and returns the tokens once the user has agreed."""
    if not (provider["client_id"] and provider["device_authorization_endpoint"]):
        raise SignOnFailed(
            "Logging in needs a provider with the device flow, and VEILSTAT_OIDC_CLIENT_ID on "
            "the service. Get a token otherwise, and set VEILSTAT_TOKEN to it."
        )
    offer = post(provider, "device_authorization_endpoint", {"scope": provider["scope"]})
    if not {"device_code", "user_code", "verification_uri"} <= offer.keys():
        raise SignOnFailed(f"The provider refused to begin a login ({cause(offer)}).")
    show(offer.get("verification_uri_complete") or offer["verification_uri"], offer["user_code"])

    interval = seconds(offer, "interval", _USUAL_INTERVAL_SECONDS)
    deadline = time.monotonic() + seconds(offer, "expires_in", _USUAL_LIFE_SECONDS)
    grant = {"grant_type": _DEVICE_GRANT, "device_code": offer["device_code"]}
    while time.monotonic() + interval < deadline:
        time.sleep(interval)
        try:
            reply = post(provider, "token_endpoint", grant)
        except Unreachable:
            interval *= 2
            continue
        if "access_token" in reply:
            return reply
        if reply.get("error") == "slow_down":
            interval += _SLOWER_SECONDS
        elif reply.get("error") != "authorization_pending":
            raise SignOnFailed(f"The provider refused the login ({cause(reply)}).")
    raise SignOnFailed("The code expired before the provider had confirmed it. Log in again.")


def post(provider: Json, endpoint: str, form: Mapping[str, str]) -> Json:
    """The provider's reply, which has `error` if it is a refusal."""
    url, fields = provider[endpoint], {**provider["parameters"], **form}
    try:
        response = httpx.post(
            url,
            data=fields | {"client_id": provider["client_id"]},
            headers={"Accept": "application/json"},
            timeout=_PATIENCE_SECONDS,
            verify=certificates(httpx.URL(url)),
        )
    except httpx.HTTPError as error:
        raise Unreachable(f"No reply from the sign-on provider at {url}: {error}") from error
    if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise Unreachable(f"The sign-on provider at {url} answered {response.status_code}.")
    with suppress(ValueError):
        if isinstance(reply := response.json(), dict):
            return reply
    return {} if response.is_success else {"error": f"status {response.status_code}"}


def cause(reply: Json) -> str:
    """Fit to be printed: a terminal would obey control characters."""
    said = ": ".join(str(reply[part]) for part in ("error", "error_description") if part in reply)
    return "".join(filter(str.isprintable, said))[:200] or "it gave no reason"


def seconds(reply: Json, name: str, default: float) -> float:
    """Some providers send numbers as text."""
    with suppress(KeyError, TypeError, ValueError):
        if 0 < (value := float(reply[name])) < math.inf:
            return value
    return default
