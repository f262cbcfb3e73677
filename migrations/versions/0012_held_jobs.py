"""The floor to which a job's end is held. Paid jobs that are already queued are held too."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("floor_seconds", sa.Float))
    op.execute("UPDATE jobs SET floor_seconds = 0 WHERE paid")
