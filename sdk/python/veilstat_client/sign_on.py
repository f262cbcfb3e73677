"""Single sign-on: logging in and out, and sending an access token with each request."""

from collections.abc import Callable, Generator
from contextlib import suppress

import httpx

from veilstat_client import oauth
from veilstat_client.errors import SignOnFailed, Unreachable
from veilstat_client.logins import Login, StoredLogin
from veilstat_client.transport import Json, Transport, authorization, path

TokenSource = Callable[[str | None], str | None]
"""Gives the token to send. Its argument is the one that the service has just refused, if any."""


class TokenAuth(httpx.Auth):
    def __init__(self, source: TokenSource) -> None:
        self._source = source

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers.update(authorization(token := self._source(None)))
        response = yield request
        # A token is refused before the request has any effect, so a second try is safe.
        is_refused = "invalid_token" in response.headers.get("WWW-Authenticate", "")
        if is_refused and (renewed := self._source(token)) not in (token, None):
            request.headers.update(authorization(renewed))
            yield request


def _print_code(url: str, code: str) -> None:
    print(f"Open {url} and confirm the code {code}.", flush=True)


def log_in(url: str, show: Callable[[str, str], object] = _print_code) -> Json:
    """Signs in by the device flow, and keeps the tokens for each later `Client` of that service.

    `show` gets the address to open and the code to confirm there. Returns your name and role.
    """
    if (provider := _get(url, None, "sign-on")["provider"]) is None:
        raise SignOnFailed("This service has no single sign-on. Set VEILSTAT_KEY to your key.")
    login = Login.of(provider, oauth.device_flow(provider, show))
    identity = _get(url, login.access_token, "me")
    StoredLogin(url).save(login)
    return identity


def log_out(url: str) -> bool:
    """Forgets the tokens, and asks the provider to revoke the login. False if there was none."""
    login = StoredLogin(url).remove()
    if login and login.refresh_token and login.provider["revocation_endpoint"]:
        form = {"token": login.refresh_token, "token_type_hint": "refresh_token"}
        with suppress(Unreachable):
            oauth.post(login.provider, "revocation_endpoint", form)
    return login is not None


def _get(url: str, token: str | None, route: str) -> Json:
    transport = Transport(url, token, timeout=60, retries=2)
    with transport.http:
        return transport.json("GET", path(route))
