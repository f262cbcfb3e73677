"""Metrics, and the hold on noisy releases that follows a restore."""

import os
from pathlib import Path
from typing import Unpack

from veilstat_client.requests import StatedSpending
from veilstat_client.transport import Json, Resource, given, path


class Operations(Resource):
    def metrics(self) -> str:
        """In Prometheus's text format."""
        return self._transport.request("GET", path("metrics")).text

    def hold(self) -> Json:
        return self._transport.json("GET", path("hold"))

    def supply_ledger(self, file: str | os.PathLike[str], *, keep_hold: bool = False) -> Json:
        """Take over charges and permissions from `veilstat export-ledger`, and lift the hold."""
        with Path(file).open("rb") as content:
            return self._transport.json(
                "POST",
                path("hold", "ledger"),
                data={"keep_hold": keep_hold},
                files={"file": content},
            )

    def state_spending(self, dataset: str, **spent: Unpack[StatedSpending]) -> Json:
        """State all that was ever spent under a name, which can then be charged again."""
        return self._transport.json("PUT", path("hold", "datasets", dataset), json=given(**spent))

    def lift_hold(self) -> Json:
        """State that nothing was spent under any name but the settled ones."""
        return self._transport.json("DELETE", path("hold"))
