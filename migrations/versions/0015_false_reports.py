"""Tickets for a collection's reports, its limit on each address, and its dropped windows."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    for column in (
        sa.Column("tickets", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("ticket_key", sa.String),
        sa.Column("address_reports_per_minute", sa.Integer, nullable=False, server_default="100"),
    ):
        op.add_column("collections", column)
    op.create_table(
        "spent_tickets",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("expires", sa.BigInteger, nullable=False, index=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "dropped_windows",
        sa.Column(
            "collection_id",
            sa.String,
            sa.ForeignKey("collections.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("window_start", sa.BigInteger, primary_key=True),
        sa.Column("drop_id", sa.String, nullable=False),
    )
