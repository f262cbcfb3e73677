"""Linked and public tables."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("parent", sa.String))
    op.add_column("datasets", sa.Column("root", sa.String))
    op.add_column(
        "datasets", sa.Column("is_public", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("ledger_terms", sa.Column("link", sa.String))
    op.add_column("releases", sa.Column("linked", sa.JSON(none_as_null=True)))
