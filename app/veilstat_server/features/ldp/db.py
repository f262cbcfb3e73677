from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    String,
    Table,
    false,
)

from veilstat_server.db.schema import Instant, metadata, parent_id
from veilstat_server.jobs.db import jobs

collections = Table(
    "collections",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False, unique=True),
    Column("owner_id", String, nullable=False),
    Column("window_seconds", Integer, nullable=False),
    Column("reports_per_minute", Integer, nullable=False),
    Column("closed", Boolean, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("parameters", JSON, nullable=False),
    Column("tickets", Boolean, nullable=False, server_default=false()),
    Column("ticket_key", String),
    Column("address_reports_per_minute", Integer, nullable=False, server_default="100"),
)

report_keys = Table(
    "report_keys",
    metadata,
    Column("key_hash", String, primary_key=True),
    parent_id("collection_id", collections, index=True),
    Column("expires_at", Instant),  # null until the key is rotated
    # The rate limit's state: the Unix time until which recent reports have used up the allowance.
    Column("busy_until", Double, nullable=False),
)

tallies = Table(
    "tallies",
    metadata,
    parent_id("collection_id", collections, primary_key=True),
    Column("window_start", BigInteger, primary_key=True),  # Unix time
    Column("reports", BigInteger, nullable=False),
    Column("excess_f", Double, nullable=False),
    Column("counts", LargeBinary, nullable=False),  # little-endian 64-bit integers
)

# Each window's latest drop, so that a restore can repeat those that its backup has not seen.
dropped_windows = Table(
    "dropped_windows",
    metadata,
    parent_id("collection_id", collections, primary_key=True),
    Column("window_start", BigInteger, primary_key=True),  # Unix time
    Column("drop_id", String, nullable=False),
)

# The jobs that made maps of a collection, which are deleted with it.
collection_jobs = Table(
    "collection_jobs",
    metadata,
    parent_id("collection_id", collections, primary_key=True),
    parent_id("job_id", jobs, primary_key=True, index=True),
)

# Nothing here depends on what was reported, not even a hash: a report is too short to hide in one.
report_receipts = Table(
    "report_receipts",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of collection, sender and idempotency key
    Column("accepted", BigInteger, nullable=False),
    Column("expires", BigInteger, nullable=False, index=True),  # Unix time, in whole minutes
)

# Neither a report nor its time of arrival: a window's tickets expire together, and have no row ids.
spent_tickets = Table(
    "spent_tickets",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("expires", BigInteger, nullable=False, index=True),  # Unix time
    sqlite_with_rowid=False,
)
