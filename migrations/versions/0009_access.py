"""Owners of names, revision counts, the subjects of acts, and the maps of each collection."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for table, column in (
        ("datasets", "policy_revision"),
        ("datasets", "public_revision"),
        ("datasets", "reserved_version"),
        ("ledger_accounts", "revision"),
    ):
        op.add_column(table, sa.Column(column, sa.Integer, nullable=False, server_default="0"))
    _add_subjects()
    _add_name_owners()
    _add_collection_jobs()


def _add_subjects() -> None:
    """Until now, the detail of these acts began with the name of their client or collection."""
    op.add_column("access_events", sa.Column("subject", sa.String))
    acts = sa.text("""
        SELECT id, detail FROM access_events WHERE action IN ('rotate_key', 'revoke_key',
            'set_budget', 'withdraw_budget', 'change_collection', 'rotate_report_key')
    """)
    name_subject = sa.text("UPDATE access_events SET subject = :subject WHERE id = :id")
    connection = op.get_bind()
    for act_id, detail in connection.execute(acts).all():
        subject = detail.split(" ")[0].rstrip(":")
        connection.execute(name_subject, {"id": act_id, "subject": subject})


def _add_name_owners() -> None:
    """A deleted dataset's owner is known from the log, if that client still exists."""
    op.create_table(
        "ledger_owners",
        sa.Column("dataset", sa.String, primary_key=True),
        sa.Column("owner_id", sa.String),
    )
    op.execute("INSERT INTO ledger_owners SELECT name, owner_id FROM datasets")
    op.execute("""
        INSERT INTO ledger_owners
        SELECT act.dataset, clients.id
        FROM access_events AS act
        LEFT JOIN clients ON clients.created_at <= act.at AND (
            act.action = 'upload' AND clients.name = act.actor
            OR act.detail = 'version 1, for ' || clients.name
        )
        WHERE act.dataset NOT IN (SELECT name FROM datasets) AND act.id IN (
            SELECT max(id) FROM access_events
            WHERE action = 'register' OR action = 'upload' AND detail = 'version 1'
            GROUP BY dataset
        )
    """)


def _add_collection_jobs() -> None:
    """An earlier map does not name its collection, so it goes with any that it may be of."""
    op.create_table(
        "collection_jobs",
        _parent("collection_id", "collections"),
        _parent("job_id", "jobs"),
    )
    op.create_index("ix_collection_jobs_job_id", "collection_jobs", ["job_id"])
    op.execute("""
        INSERT INTO collection_jobs
        SELECT collections.id, jobs.id
        FROM collections JOIN jobs ON jobs.created_at >= collections.created_at
        WHERE jobs.kind = 'location_map' AND CAST(parameters AS TEXT) LIKE '%"grid":%' AND (
            jobs.client_id = collections.owner_id
            OR jobs.client_id NOT IN (SELECT id FROM clients WHERE role <> 'admin')
        )
    """)


def _parent(name: str, table: str) -> sa.Column[str]:
    key = sa.ForeignKey(f"{table}.id", name=f"fk_collection_jobs_{name}", ondelete="CASCADE")
    return sa.Column(name, sa.Text if table == "jobs" else sa.String, key, primary_key=True)
