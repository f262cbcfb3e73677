from datetime import datetime

from pydantic import ConfigDict

from veilstat.core.models import Name, RequestBody, ResponseBody
from veilstat_server.auth.access import Role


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


class ClientList(ResponseBody):
    clients: list[ClientSummary]
