"""The queue, which is also the record of ended jobs."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Float, Index, Integer, Table, Text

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
    Column("crashes", Integer, nullable=False),
    Column("lease", Text),
    Column("lease_ends_at", Instant),
    Column("created_at", Instant, nullable=False),
    Column("started_at", Instant),
    Column("expires_at", Instant, index=True),
    Index(None, "client_id", "started_at"),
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
