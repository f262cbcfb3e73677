"""The sizes of paid results, clients' quotas of them, and a paid job's one draw."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("stored_bytes", sa.BigInteger))
    op.add_column("jobs", sa.Column("has_drawn", sa.Boolean))
    op.create_index("ix_jobs_client_id_stored_bytes", "jobs", ["client_id", "stored_bytes"])
    op.add_column("releases", sa.Column("stored_bytes", sa.BigInteger))
    op.create_table(
        "result_quotas",
        _parent("client_id", "clients.id"),
        sa.Column("bytes", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "answer_totals",
        sa.Column("client_id", sa.String, primary_key=True),
        _parent("dataset_id", "datasets.id"),
        sa.Column("bytes", sa.BigInteger, nullable=False),
    )


def _parent(name: str, target: str) -> sa.Column[str]:
    return sa.Column(name, sa.String, sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True)
