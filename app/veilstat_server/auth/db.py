from sqlalchemy import Column, String, Table, UniqueConstraint

from veilstat_server.db.schema import Instant, metadata, parent_id

clients = Table(
    "clients",
    metadata,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False, unique=True),
    Column("role", String, nullable=False),
    Column("key_hash", String, unique=True),  # null while the client is shut out
    Column("created_at", Instant, nullable=False),
)

people = Table(
    "people",
    metadata,
    parent_id("client_id", clients, primary_key=True),
    Column("issuer", String, nullable=False),
    Column("subject", String, nullable=False),
    Column("assigned_role", String),  # the admin's choice; while null, the groups decide
    UniqueConstraint("issuer", "subject"),
)

# While this has a row, a newcomer's client starts disabled.
newcomer_hold = Table("newcomer_hold", metadata, Column("since", Instant, primary_key=True))
