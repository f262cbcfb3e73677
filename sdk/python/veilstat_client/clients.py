"""Clients and their keys."""

from typing import Unpack

from veilstat_client.requests import NewClient
from veilstat_client.transport import Json, Resource, path


class Clients(Resource):
    def create(self, name: str | None = None, /, **fields: Unpack[NewClient]) -> Json:
        """The reply's `key` is shown this once."""
        return self._transport.json("POST", path("clients"), json={"name": name, **fields})

    def list(self) -> list[Json]:
        return list(self._transport.json("GET", path("clients"))["clients"])

    def me(self) -> Json:
        return self._transport.json("GET", path("me"))

    def rotate_key(self, name: str) -> Json:
        return self._transport.json("POST", path("clients", name, "key"))

    def revoke_key(self, name: str) -> Json:
        return self._transport.json("DELETE", path("clients", name, "key"))

    def set_role(self, name: str, role: str | None) -> Json:
        """For a client that signs on. None leaves the role to its groups."""
        return self._transport.json("PUT", path("clients", name, "role"), json={"role": role})

    def enable(self, name: str) -> Json:
        """Lets a client that signs on back in. `revoke_key` disables it."""
        return self._transport.json("POST", path("clients", name, "enable"))

    def admit_newcomers(self) -> None:
        """After a restore, lets in those who sign on for the first time."""
        self._transport.request("DELETE", path("sign-on", "hold"))

    def quota(self, name: str | None = None) -> Json:
        """What a client's stored paid results take, and may take: by default, your own."""
        return self._transport.json("GET", path("clients", name or self.me()["name"], "quota"))

    def set_quota(self, name: str, limit_bytes: int | None) -> Json:
        """None puts the client back on the service's default."""
        body = {"limit_bytes": limit_bytes}
        return self._transport.json("PUT", path("clients", name, "quota"), json=body)

    def delete(self, name: str) -> Json:
        return self._transport.json("DELETE", path("clients", name))
