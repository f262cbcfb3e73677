"""Budgets, the ledger and the access log."""

from collections.abc import Iterator
from typing import Unpack

from veilstat_client import editing
from veilstat_client.editing import Tagged
from veilstat_client.errors import NotFound
from veilstat_client.requests import BudgetBody
from veilstat_client.transport import Json, Resource, path


class Budgets(Resource):
    def grant(
        self,
        dataset: str,
        client: str,
        *,
        if_match: str | None = None,
        **budget: Unpack[BudgetBody],
    ) -> Tagged:
        """Set a client's limit, which includes what it has spent. Its delta stays unless given."""
        route = path("datasets", dataset, "budgets", client)

        def with_delta(present: Json) -> Json:
            return {"delta": present.get("delta", 0), **budget}

        return editing.edit(self._transport, route, with_delta, absent=NotFound, if_match=if_match)

    def get(self, dataset: str, client: str | None = None) -> Tagged:
        """A client's budget and spending: by default, your own."""
        name = client or self._transport.json("GET", path("me"))["name"]
        return editing.read(self._transport, path("datasets", dataset, "budgets", name))

    def withdraw(self, dataset: str, client: str) -> Json:
        return self._transport.json("DELETE", path("datasets", dataset, "budgets", client))

    def list(self, dataset: str) -> Json:
        """The `total`, and every client's under `budgets`."""
        return self._transport.json("GET", path("datasets", dataset, "budgets"))

    def ledger(self, dataset: str, *, client: str | None = None) -> Iterator[Json]:
        """Charges and changes of budget, newest first."""
        route = path("datasets", dataset, "ledger")
        return self._transport.pages(route, "entries", client=client, limit=1000)

    def access_log(self, *, dataset: str | None = None) -> Iterator[Json]:
        """Uploads, changes and downloads of exact results, newest first."""
        return self._transport.pages(path("access-log"), "events", dataset=dataset, limit=1000)

    def explain(self, epsilon: float, delta: float = 0, *, prior: float = 0.5) -> Json:
        """How far a budget can move an attacker's belief that a person is in the data."""
        params = {"epsilon": epsilon, "delta": delta, "prior": prior}
        return self._transport.json("GET", path("budgets", "explanation"), params=params)
