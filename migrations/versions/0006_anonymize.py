"""Saved recipes, and the keys of pseudonyms and encryption."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    owner = sa.ForeignKey("clients.id", name="fk_recipes_owner_id", ondelete="CASCADE")
    op.create_table(
        "recipes",
        sa.Column("owner_id", sa.String, owner, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("recipe", sa.String, nullable=False),
        sa.Column("saved_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "masking_keys",
        sa.Column("owner_id", sa.String, primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("secret", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
