"""The Python client of Veilstat."""

from veilstat_client.client import DEFAULT_URL, Client
from veilstat_client.databases import DatabaseQuery
from veilstat_client.device import Device, Outcome
from veilstat_client.errors import (
    BudgetExhausted,
    Conflict,
    Forbidden,
    Gone,
    InvalidRequest,
    NotFound,
    PreconditionFailed,
    QuotaExceeded,
    RateLimited,
    Refusal,
    ServerError,
    SignOnFailed,
    TooLarge,
    Unauthorized,
    Unreachable,
    UnreadableSource,
    VeilstatError,
)
from veilstat_client.jobs import Job, JobFailed, JobTimeout
from veilstat_client.progress import progress_bar
from veilstat_client.queries import Answer
from veilstat_client.sign_on import log_in, log_out
from veilstat_client.tickets import TicketIssuer

__all__ = [
    "DEFAULT_URL",
    "Answer",
    "BudgetExhausted",
    "Client",
    "Conflict",
    "DatabaseQuery",
    "Device",
    "Forbidden",
    "Gone",
    "InvalidRequest",
    "Job",
    "JobFailed",
    "JobTimeout",
    "NotFound",
    "Outcome",
    "PreconditionFailed",
    "QuotaExceeded",
    "RateLimited",
    "Refusal",
    "ServerError",
    "SignOnFailed",
    "TicketIssuer",
    "TooLarge",
    "Unauthorized",
    "Unreachable",
    "UnreadableSource",
    "VeilstatError",
    "log_in",
    "log_out",
    "progress_bar",
]
