"""What makes state safe to serve after it has been set back in time."""

import fcntl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime

from sqlalchemy import Connection, func, select, text, update

from veilstat.core.errors import Conflict
from veilstat_server.auth.access_log import record
from veilstat_server.auth.db import clients
from veilstat_server.auth.people import hold_newcomers
from veilstat_server.datasets.catalog import all_datasets
from veilstat_server.datasets.db import datasets
from veilstat_server.datasets.numbering import clock_number
from veilstat_server.db.database import Database, embedded_file, is_pooled
from veilstat_server.db.migrate import require_current_schema
from veilstat_server.db.schema import now
from veilstat_server.features.ldp.db import collections
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.outcomes import Failure
from veilstat_server.jobs.queue import end
from veilstat_server.jobs.schemas import ACTIVE
from veilstat_server.ledger import holds
from veilstat_server.ledger.budgets import withdraw
from veilstat_server.ledger.db import accounts, entries
from veilstat_server.ledger.entries import Actor
from veilstat_server.settings import Settings

OPERATOR = "(operator)"  # in the access log; no client can have this name
PLACE_HOLD = "place_hold"

_RESTORED = Failure("restored", "The service was restored from a backup. Submit the job again.")
_OTHER_SESSIONS = text("""
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
        AND application_name = current_setting('application_name')
""")


@contextmanager
def existing_state(settings: Settings) -> Iterator[Database]:
    """The database of a service that may be running."""
    if settings.database_url is None and not embedded_file(settings).exists():
        raise Conflict(
            f"There is no state in {settings.data_dir}. Check --data-dir and VEILSTAT_DATABASE_URL."
        )
    with closing(Database.open(settings)) as database:
        with database.read() as connection:
            require_current_schema(connection)
        yield database


@contextmanager
def alone(settings: Settings) -> Iterator[None]:
    """Every server and worker shares this lock while it lives: see `claim_scratch`."""
    with settings.scratch_dir.resolve().with_suffix(".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict("The service or a worker is running. Stop them all first.") from None
        yield


def is_in_use(database: Database, settings: Settings) -> bool:
    """Whether a server or worker may be running. PostgreSQL tells without the data directory.

    Through a pooler it cannot: the service's last session may be the very one that asks.
    """
    if not database.is_sqlite:
        with database.read() as connection:
            return is_pooled(connection) or bool(connection.scalar(_OTHER_SESSIONS))
    try:
        with alone(settings):
            return False
    except Conflict:
        return True


def place_hold(connection: Connection, settings: Settings, since: datetime | None = None) -> None:
    """`since` is the last moment known to be in the ledger: by default, that of its last entry."""
    holds.place(connection, since or connection.scalar(select(func.max(entries.c.at))) or now())
    end_unfinished_jobs(connection, settings)
    _shut_everybody_out(connection)
    _skip_lost_numbers(connection)
    record(connection, actor=OPERATOR, action=PLACE_HOLD)


def _shut_everybody_out(connection: Connection) -> None:
    """Any key may have been revoked since, and any budget withdrawn. A start lets the admin in."""
    connection.execute(update(clients).values(key_hash=None))
    hold_newcomers(connection)
    connection.execute(update(collections).values(closed=True))
    for dataset in all_datasets(connection):
        withdraw(connection, Actor(OPERATOR, dataset.name, dataset.id))


def _skip_lost_numbers(connection: Connection) -> None:
    """Version numbers and ETags that were given out after the backup must not come again."""
    reached = clock_number()
    revisions = (datasets.c.policy_revision, datasets.c.public_revision, accounts.c.revision)
    for counter in (datasets.c.reserved_version, *revisions):
        connection.execute(
            update(counter.table).where(counter < reached).values({counter: reached})
        )


def end_unfinished_jobs(connection: Connection, settings: Settings) -> None:
    """A paid job that is waiting here may have run since, and its charge bought one draw."""
    for job_id in connection.scalars(select(jobs.c.id).where(jobs.c.status.in_(ACTIVE))).all():
        end(connection, settings, job_id, _RESTORED)
