"""Requests to one version of the service, kept with their replies to be put to a later one."""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel


@dataclass
class Exchange:
    """A read, or with an idempotency key the retry of a POST. Neither changes what is stored."""

    caller: str
    route: str
    idempotency_key: str | None = None
    body: dict[str, Any] | None = None
    form: dict[str, str] | None = None
    file: str | None = None
    reply: dict[str, Any] = field(default_factory=dict)


class Transcript(BaseModel):
    keys: dict[str, str] = {}
    """Clients' keys and collections' report keys, by name."""
    jobs: dict[str, str] = {}
    exchanges: list[Exchange] = []

    def send(self, service, exchange):
        headers = {"Authorization": f"Bearer {self.keys[exchange.caller]}"}
        if exchange.idempotency_key is None:
            reply = service.admin.http.get(exchange.route, headers=headers)
        else:
            reply = service.admin.http.post(
                exchange.route,
                headers=headers | {"Idempotency-Key": exchange.idempotency_key},
                json=exchange.body,
                data=exchange.form,
                files=exchange.file and {"file": exchange.file.encode()},
            )
        if reply.is_error:
            return {"status": reply.status_code}  # the words may improve
        if "/files/" in exchange.route or exchange.route.endswith(".csv"):
            return {"sha256": hashlib.sha256(reply.content).hexdigest()}
        return {"body": reply.json()}


class Recorder:
    def __init__(self, service):
        self.service = service
        self.transcript = Transcript(keys={"admin": service.admin.key})

    def caller(self, name):
        return self.service.caller(name, self.transcript.keys[name])

    def post(self, caller, route, body=None, **upload):
        """Sends it now, and keeps it to be retried."""
        exchange = Exchange(caller, route, secrets.token_hex(16), body, **upload)
        self.transcript.exchanges.append(exchange)
        return self.transcript.send(self.service, exchange)["body"]

    def will_read(self, caller, *routes):
        self.transcript.exchanges += [Exchange(caller, route) for route in routes]

    def finish(self):
        """Some reads add to the access log, so that is read last here, and first later on."""
        log = Exchange("auditor", "/v1/access-log?limit=1000")
        for exchange in (*self.transcript.exchanges, log):
            exchange.reply = self.transcript.send(self.service, exchange)
            is_shut_out = exchange.caller in ("rotated", "revoked", "deleted")
            assert ("status" in exchange.reply) == is_shut_out, exchange
        self.transcript.exchanges.insert(0, log)
        return self.transcript


def cut_to(old, new):
    """`new` without the fields that a later version has added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: cut_to(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new
