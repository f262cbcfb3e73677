from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Integer,
    String,
    Table,
    UniqueConstraint,
    false,
)

from veilstat_server.db.schema import Instant, counter, metadata, parent_id

datasets = Table(
    "datasets",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False, unique=True),
    Column("owner_id", String, nullable=False, index=True),
    Column("read_options", String, nullable=False),
    Column("latest_version", Integer, nullable=False),
    Column("policy_id", String),
    Column("description", String),
    Column("withheld", JSON, nullable=False, server_default="[]"),
    # As the policy has them: the table that it links to, and the last in that chain.
    Column("parent", String),
    Column("root", String),
    Column("is_public", Boolean, nullable=False, server_default=false()),
    counter("policy_revision"),
    counter("public_revision"),
    counter("reserved_version"),  # numbers up to this one may have been used before a restore
    Column("created_at", Instant, nullable=False),
)

versions = Table(
    "dataset_versions",
    metadata,
    Column("id", String, primary_key=True),
    parent_id("dataset_id", datasets),
    Column("number", Integer, nullable=False),
    Column("columns", String, nullable=False),
    Column("parts", JSON, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("created_at", Instant, nullable=False),
    Column("location", JSON(none_as_null=True)),
    Column("labels", String),
    Column("last_part_rows", BigInteger),
    Column("previous", Integer),
    Column("undoes", Integer),
    UniqueConstraint("dataset_id", "number"),
)

# A row never changes, and stays for as long as its dataset, since a charge pins it.
policies = Table(
    "policies",
    metadata,
    Column("id", String, primary_key=True),
    parent_id("dataset_id", datasets, index=True),
    Column("rules", String, nullable=False),
    Column("columns", String, nullable=False),
)

upload_receipts = Table(
    "upload_receipts",
    metadata,
    Column("key", String, primary_key=True),
    parent_id("dataset_id", datasets, index=True),
    Column("request", String, nullable=False),
    Column("reply", String, nullable=False),
    Column("notes", JSON, nullable=False),
)
