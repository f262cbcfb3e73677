"""Versions that share joined files, what each was made from, and columns added under a policy."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("dataset_versions", sa.Column("last_part_rows", sa.BigInteger))
    op.add_column("dataset_versions", sa.Column("previous", sa.Integer))
    op.add_column("dataset_versions", sa.Column("undoes", sa.Integer))
    op.add_column("datasets", sa.Column("withheld", sa.JSON, nullable=False, server_default="[]"))
    # Until now, only an append gave a version more than one file.
    op.execute(
        "UPDATE dataset_versions SET previous = number - 1 WHERE json_array_length(parts) > 1"
    )
