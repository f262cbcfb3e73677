"""The pairing of a database with its data directory, and the hold that follows a restore."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    installation = op.create_table(
        "installation",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("lineage", sa.String, nullable=False),
        sa.Column("paired", sa.Boolean, nullable=False),
    )
    first = uuid.uuid4().hex
    op.bulk_insert(installation, [{"id": first, "lineage": first, "paired": False}])
    op.create_table("ledger_hold", sa.Column("since", sa.DateTime, primary_key=True))
    op.create_table("ledger_settled", sa.Column("dataset", sa.String, primary_key=True))
