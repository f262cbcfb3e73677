"""The people who sign on, and the hold on newcomers that follows a restore."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    client = sa.ForeignKey("clients.id", ondelete="CASCADE")
    op.create_table(
        "people",
        sa.Column("client_id", sa.String, client, primary_key=True),
        sa.Column("issuer", sa.String, nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("assigned_role", sa.String),
        sa.UniqueConstraint("issuer", "subject", name="uq_people_issuer_subject"),
    )
    op.create_table("newcomer_hold", sa.Column("since", sa.DateTime, primary_key=True))
