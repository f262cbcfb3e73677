from sqlalchemy import Column, ForeignKey, LargeBinary, String, Table

from veilstat_server.auth.db import clients
from veilstat_server.db.schema import Instant, metadata

recipes = Table(
    "recipes",
    metadata,
    Column("owner_id", String, ForeignKey(clients.c.id, ondelete="CASCADE"), primary_key=True),
    Column("name", String, primary_key=True),
    Column("recipe", String, nullable=False),
    Column("saved_at", Instant, nullable=False),
)

# Keys outlive their owner, as datasets do, so that the admin can still reverse what was released.
masking_keys = Table(
    "masking_keys",
    metadata,
    Column("owner_id", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("secret", LargeBinary, nullable=False),
    Column("created_at", Instant, nullable=False),
)
