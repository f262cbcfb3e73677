"""What the migration to 0.2.0 works out from a log and jobs that did not yet record it."""

from datetime import datetime

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import URL, MetaData, insert, make_url, select

from veilstat_server.auth.access_log import access_events
from veilstat_server.db.database import Database
from veilstat_server.db.migrate import migrate, migrations_dir
from veilstat_server.features.ldp.db import collection_jobs
from veilstat_server.ledger.owners import name_owners

EARLY, THEN, LATE = (datetime(2026, month, 1) for month in (1, 2, 3))


def client(name, role="curator", at=EARLY):
    return {"id": f"{name}-id", "name": name, "role": role, "created_at": at}


def act(actor, action, dataset, detail):
    return {"at": THEN, "actor": actor, "action": action, "dataset": dataset, "detail": detail}


def collection(name, owner, parameters, at=EARLY):
    fixed = {"window_seconds": 60, "reports_per_minute": 1, "closed": False, "created_at": at}
    return {"id": name, "name": name, "owner_id": f"{owner}-id", "parameters": parameters} | fixed


def job(serial, kind, by):
    fixed = {"paid": False, "status": "done", "progress": 1, "files": [], "crashes": 0}
    return fixed | {
        "id": f"{by}'s {kind}",
        "serial": serial,
        "kind": kind,
        "client_id": f"{by}-id",
        "created_at": THEN,
    }


ROWS = {
    "clients": [client("admin", "admin"), client("ann"), client("bo"), client("again", at=LATE)],
    "access_events": [
        act("ann", "upload", "sales", "version 1"),
        act("bo", "upload", "sales", "version 1"),
        act("admin", "upload", "sales", "version 2 (append)"),
        act("admin", "register", "census", "version 1, for ann"),
        act("again", "upload", "orphan", "version 1"),
        act("ann", "set_budget", "sales", "bo: epsilon 1, delta 0"),
        act("ann", "change_collection", None, 'places {"closed":true}'),
    ],
    "collections": [
        collection("places", "ann", {"grid": {}}),
        collection("later", "ann", {"grid": {}}, at=LATE),
        collection("poll", "ann", {"values": ["grid"]}),
        collection("others", "bo", {"grid": {}}),
    ],
    "jobs": [job(1, "location_map", "ann"), job(2, "location_map", "admin"), job(3, "risk", "ann")],
}


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, tmp_path):
    """A database with the schema of 0.1.0."""
    if request.param == "sqlite":
        database = Database(URL.create("sqlite", database=str(tmp_path / "state.sqlite")))
    else:
        database = Database(make_url(request.getfixturevalue("postgres_url")))
    config, schema = Config(), MetaData()
    config.set_main_option("script_location", str(migrations_dir()))
    with database.write() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0008")
        schema.reflect(connection)
        for table, rows in ROWS.items():
            connection.execute(insert(schema.tables[table]), rows)
    yield database
    database.close()


def test_owners_subjects_and_maps_are_recovered(released):
    migrate(released)
    with released.read() as connection:
        assert name_owners(connection) == {"sales": "bo-id", "census": "ann-id", "orphan": None}
        assert set(connection.scalars(select(access_events.c.subject))) == {None, "bo", "places"}
        assert set(connection.execute(select(collection_jobs))) == {
            ("places", "ann's location_map"),
            ("places", "admin's location_map"),
            ("others", "admin's location_map"),
        }
