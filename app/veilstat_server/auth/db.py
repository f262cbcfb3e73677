from sqlalchemy import Column, String, Table

from veilstat_server.db.schema import Instant, metadata

clients = Table(
    "clients",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False, unique=True),
    Column("role", String, nullable=False),
    Column("key_hash", String, unique=True),  # null while the key is revoked
    Column("created_at", Instant, nullable=False),
)
