"""What the owner states of a dataset's columns, and the labels that its files had."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("description", sa.String))
    op.add_column("dataset_versions", sa.Column("labels", sa.String))
