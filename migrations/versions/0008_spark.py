"""Versions whose rows stay on a Spark cluster."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("dataset_versions", sa.Column("location", sa.JSON))
