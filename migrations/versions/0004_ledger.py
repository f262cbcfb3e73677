"""The ledger, and the releases that it pays for."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.String, nullable=False) for name in names]


def upgrade() -> None:
    cost = ("epsilon", "delta", "rho", "selection_delta")
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "ledger_terms",
        sa.Column("dataset", sa.String, primary_key=True),
        sa.Column("accounting", sa.String, nullable=False),
        sa.Column("privacy_unit", sa.String),
    )
    op.create_table(
        "ledger_accounts",
        sa.Column("dataset", sa.String, primary_key=True),
        sa.Column("client", sa.String, primary_key=True),
        sa.Column(
            "holder_id", sa.String, sa.ForeignKey("clients.id", ondelete="SET NULL"), index=True
        ),
        *_texts("budget_epsilon", "budget_delta", *cost),
    )
    op.create_table(
        "ledger_entries",
        sa.Column("id", serial, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("release_id", sa.String),
        *_texts("dataset", "dataset_id", "client", "kind", "summary", *cost),
        sa.Index("ix_ledger_entries_dataset_id", "dataset", "id"),
        sa.Index("ix_ledger_entries_dataset_client_id", "dataset", "client", "id"),
    )
    op.create_table(
        "releases",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("serial", sa.BigInteger, nullable=False),
        sa.Column(
            "dataset_id",
            sa.String,
            sa.ForeignKey("datasets.id", ondelete="CASCADE"),
            nullable=False,
        ),
        *_texts("client_id", "kind", "summary", "fingerprint", "request_hash"),
        *_texts("version_id", "policy_id", "mechanism", "accounting", "state", *cost),
        sa.Column("idempotency_key", sa.String),
        sa.Column("job_id", sa.String),
        sa.Column("answer", sa.String),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("lease_ends_at", sa.DateTime),
        sa.Index("ix_releases_fingerprint_serial", "fingerprint", "serial"),
        sa.Index("ix_releases_dataset_id_client_id_serial", "dataset_id", "client_id", "serial"),
        sa.Index("ix_releases_idempotency_key", "idempotency_key", unique=True),
        sa.Index("ix_releases_job_id", "job_id"),
    )
