"""Collections and their tallies."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "collections",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("window_seconds", sa.Integer, nullable=False),
        sa.Column("reports_per_minute", sa.Integer, nullable=False),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("parameters", sa.JSON, nullable=False),
        sa.UniqueConstraint("name", name="uq_collections_name"),
    )
    op.create_table(
        "report_keys",
        sa.Column("key_hash", sa.String, primary_key=True),
        sa.Column("collection_id", sa.String, _collection("report_keys"), nullable=False),
        sa.Column("expires_at", sa.DateTime),
        sa.Column("busy_until", sa.Double, nullable=False),
    )
    op.create_index("ix_report_keys_collection_id", "report_keys", ["collection_id"])
    op.create_table(
        "tallies",
        sa.Column("collection_id", sa.String, _collection("tallies"), primary_key=True),
        sa.Column("window_start", sa.BigInteger, primary_key=True),
        sa.Column("reports", sa.BigInteger, nullable=False),
        sa.Column("excess_f", sa.Double, nullable=False),
        sa.Column("counts", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "report_receipts",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("accepted", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_report_receipts_expires", "report_receipts", ["expires"])


def _collection(table: str) -> sa.ForeignKey:
    return sa.ForeignKey("collections.id", name=f"fk_{table}_collection_id", ondelete="CASCADE")
