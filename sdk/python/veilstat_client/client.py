"""The entry point to all routes."""

import os
from collections.abc import Callable
from typing import Self

from veilstat_client.anonymize import Anonymization
from veilstat_client.budgets import Budgets
from veilstat_client.clients import Clients
from veilstat_client.datasets import Datasets, Policies
from veilstat_client.errors import SignOnFailed
from veilstat_client.geo import Geo
from veilstat_client.jobs import Jobs
from veilstat_client.ldp import Collections
from veilstat_client.logins import StoredLogin
from veilstat_client.operations import Operations
from veilstat_client.queries import Queries, Rehearsal
from veilstat_client.records import Records
from veilstat_client.results import Results
from veilstat_client.risk import Risk
from veilstat_client.sign_on import TokenAuth
from veilstat_client.synthesis import Synthesis
from veilstat_client.tables import Tables
from veilstat_client.transport import Transport
from veilstat_client.utility import Utility

DEFAULT_URL = "http://127.0.0.1:8000"


def _credential(
    url: str, key: str | None, token: str | Callable[[], str] | None
) -> str | TokenAuth:
    if key and token:
        raise SignOnFailed("Give a key or a token, not both.")
    if callable(token):
        return TokenAuth(lambda _refused: token())
    fixed = key or token or os.environ.get("VEILSTAT_KEY") or os.environ.get("VEILSTAT_TOKEN")
    return fixed or TokenAuth(StoredLogin(url).token)


class Client:
    """`url` and `key` default to the variables VEILSTAT_URL and VEILSTAT_KEY.

    In place of a key, `token` is an access token or a function that gives a current one. With
    neither, the client uses VEILSTAT_TOKEN, and then what `veilstat login` has stored.

    A call is retried only where that cannot repeat its effect: a query is never charged twice.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        token: str | Callable[[], str] | None = None,
        timeout: float = 900,
        retries: int = 4,
    ) -> None:
        url = url or os.environ.get("VEILSTAT_URL") or DEFAULT_URL
        self._transport = transport = Transport(
            url, _credential(url, key, token), timeout=timeout, retries=retries
        )
        self.clients = Clients(transport)
        self.datasets = Datasets(transport)
        self.policies = Policies(transport)
        self.budgets = Budgets(transport)
        self.queries = Queries(transport)
        self.query = self.queries.run
        self.rehearsal = Rehearsal(transport)
        self.tables = Tables(transport)
        self.collections = Collections(transport)
        self.geo = Geo(transport)
        self.risk = Risk(transport)
        self.anonymization = Anonymization(transport)
        self.synthesis = Synthesis(transport)
        self.utility = Utility(transport)
        self.records = Records(transport)
        self.results = Results(transport)
        self.jobs = Jobs(transport)
        self.operations = Operations(transport)

    def close(self) -> None:
        self._transport.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
