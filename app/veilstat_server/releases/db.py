from enum import StrEnum, auto

from sqlalchemy import JSON, BigInteger, Column, Index, String, Table

from veilstat_server.datasets.db import datasets
from veilstat_server.db.schema import Instant, metadata, parent_id
from veilstat_server.jobs.db import jobs
from veilstat_server.ledger.db import cost_columns


class State(StrEnum):
    CHARGED = auto()
    MEASURING = auto()
    STORED = auto()
    FAILED = auto()
    DELETED = auto()


releases = Table(
    "releases",
    metadata,
    Column("id", String, primary_key=True),
    # Microseconds on the clock: a plain count would tell a client of others' releases.
    Column("serial", BigInteger, nullable=False),
    parent_id("dataset_id", datasets),
    Column("client_id", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("summary", String, nullable=False),
    Column("fingerprint", String, nullable=False),
    Column("request_hash", String, nullable=False),
    Column("idempotency_key", String),  # hashed with the client and the kind
    Column("version_id", String, nullable=False),
    Column("policy_id", String, nullable=False),
    Column("linked", JSON(none_as_null=True)),  # by name, the same two ids of each other table
    Column("mechanism", String, nullable=False),
    Column("accounting", String, nullable=False),
    *cost_columns(),
    Column("state", String, nullable=False),
    Column("job_id", String, index=True),
    Column("answer", String),  # unless it is long: see `veilstat_server.releases.stored_answers`
    Column("stored_bytes", BigInteger),  # of the answer, as counted in its client's quota
    Column("created_at", Instant, nullable=False),
    Column("lease_ends_at", Instant),
    Index(None, "fingerprint", "serial"),
    Index(None, "dataset_id", "client_id", "serial"),
    Index(None, "idempotency_key", unique=True),
)

WITH_JOBS = releases.outerjoin(jobs, jobs.c.id == releases.c.job_id)
# A paid job's result is deleted with the job.
IS_KEPT = (releases.c.state != State.DELETED) & (
    releases.c.job_id.is_(None) | jobs.c.id.is_not(None)
)
