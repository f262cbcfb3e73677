"""Datasets, their versions and their policies."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False, index=True),
        sa.Column("read_options", sa.String, nullable=False),
        sa.Column("latest_version", sa.Integer, nullable=False),
        sa.Column("policy_id", sa.String),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.UniqueConstraint("name", name="uq_datasets_name"),
    )
    op.create_table(
        "dataset_versions",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column(
            "dataset_id",
            sa.String,
            sa.ForeignKey("datasets.id", ondelete="CASCADE"),
            nullable=False,
        ),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("columns", sa.String, nullable=False),
        sa.Column("parts", sa.JSON, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.UniqueConstraint("dataset_id", "number", name="uq_dataset_versions_dataset_id_number"),
    )
    op.create_table(
        "policies",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column(
            "dataset_id",
            sa.String,
            sa.ForeignKey("datasets.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("rules", sa.String, nullable=False),
        sa.Column("columns", sa.String, nullable=False),
    )
    op.create_table(
        "upload_receipts",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column(
            "dataset_id",
            sa.String,
            sa.ForeignKey("datasets.id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("request", sa.String, nullable=False),
        sa.Column("reply", sa.String, nullable=False),
        sa.Column("notes", sa.JSON, nullable=False),
    )
