"""The queue, which is also the record of ended jobs."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    String,
    Table,
    Text,
)

from veilstat_server.auth.db import clients
from veilstat_server.db.schema import Instant, Serial, metadata, parent_id

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("serial", BigInteger, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("paid", Boolean, nullable=False),
    Column("client_id", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("request", Text),  # may hold keys or data values, so it is cleared when the job ends
    Column("progress", Float, nullable=False),
    Column("stage", Text),
    Column("result", Text),
    Column("files", JSON, nullable=False),
    Column("column_types", JSON(none_as_null=True)),
    Column("error", Text),
    Column("error_code", Text),
    Column("floor_seconds", Float),  # null unless the job's end is held to the schedule
    Column("stored_bytes", BigInteger),  # of a paid job: expected until it ends, and then real
    Column("has_drawn", Boolean),  # whether a paid job has used its charge
    Column("crashes", Integer, nullable=False),
    Column("lease", Text),
    Column("lease_ends_at", Instant),
    Column("created_at", Instant, nullable=False),
    Column("started_at", Instant),
    Column("expires_at", Instant, index=True),
    Index(None, "client_id", "started_at"),
    Index(None, "client_id", "stored_bytes"),
)

job_sources = Table(
    "job_sources",
    metadata,
    parent_id("job_id", jobs, primary_key=True),
    Column("version_id", Text, primary_key=True),
    Column("dataset_id", Text, nullable=False, index=True),
    Column("dataset_name", Text, nullable=False),
)

# A row outlasts its job, its client and its dataset. Only `forget_values` changes one.
file_records = Table(
    "file_records",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("job_id", Text, nullable=False, unique=True, index=True),
    Column("client_id", Text, nullable=False),
    Column("dataset_id", Text, nullable=False),
    Column("dataset_name", Text, nullable=False),
    Column("hashes", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("recipe", Text, nullable=False),
    Column("software", Text, nullable=False),
)

# The clients whose quota of stored results is not the default.
result_quotas = Table(
    "result_quotas",
    metadata,
    parent_id("client_id", clients, primary_key=True),
    Column("bytes", BigInteger, nullable=False),
)

# Running totals of stored answers, so that a query need not add up its client's whole history.
answer_totals = Table(
    "answer_totals",
    metadata,
    Column("client_id", String, primary_key=True),
    Column("dataset_id", String, ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("bytes", BigInteger, nullable=False),
)
