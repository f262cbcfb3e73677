from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat_server.auth.callers import Role


class NewClient(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "ana", "role": "analyst"}]})

    name: Name
    role: Role


class Identity(ResponseBody):
    name: str
    role: Role


class ClientWithKey(Identity):
    key: str
    """Shown this once: the service keeps only a hash."""


class ClientSummary(Identity):
    revoked: bool
    created_at: datetime
    issuer: str | None
    subject: str | None
    """With `issuer`, who signs on as this client. Both are null for a client with a key."""
    assigned_role: Role | None
    """The role that the admin gave a person, in place of that of the groups."""

    added_later = ("issuer", "subject", "assigned_role")


class ClientList(ResponseBody):
    clients: list[ClientSummary]
    admits_newcomers: bool
    """False after a restore, when whoever signs on for the first time starts disabled."""

    added_later = ("admits_newcomers",)


class RoleChange(RequestBody):
    role: Role | None
    """Null leaves the role to the person's groups."""


class SignOnProvider(ResponseBody):
    issuer: str
    client_id: str | None
    """The public client of the console and the command line. Null if they cannot sign in."""
    scope: str
    parameters: dict[str, str]
    """To send with each request for a code or a token."""
    authorization_endpoint: str
    token_endpoint: str
    device_authorization_endpoint: str | None = None
    revocation_endpoint: str | None = None


class SignOn(ResponseBody):
    provider: SignOnProvider | None
    """Null if the service takes only keys."""


_GrantPart = Annotated[str | None, Field(max_length=2**14)]


class TokenGrant(RequestBody):
    """The fields of RFC 6749 and RFC 7636."""

    grant_type: Literal["authorization_code", "refresh_token"]
    code: _GrantPart = None
    code_verifier: _GrantPart = None
    redirect_uri: _GrantPart = None
    refresh_token: _GrantPart = None


class Tokens(ResponseBody):
    access_token: str
    refresh_token: str | None = None
    expires_in: float | None = None
    """Seconds."""
