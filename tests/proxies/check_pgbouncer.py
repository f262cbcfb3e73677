"""PostgreSQL as operators have it. These need PgBouncer, so `.ci/proxies` runs them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import create_engine, make_url

from tests.proxies.proxies import pgbouncer
from tests.support.service import Service, unique_name
from veilstat.core.errors import Conflict
from veilstat_client import BudgetExhausted
from veilstat_server.backup.backup import back_up
from veilstat_server.backup.recovery import is_in_use
from veilstat_server.db.database import Database
from veilstat_server.settings import Settings
from veilstat_server.startup import require_unicode

TOWNS = ["Köln", "東京"]


@contextmanager
def encoded_as(encoding, postgres_url):
    name, server = unique_name("test"), create_engine(postgres_url, isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        options = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
        connection.exec_driver_sql(f"CREATE DATABASE {name} {options}")
        try:
            yield make_url(postgres_url).set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


def test_the_service_works_in_transaction_mode_on_an_sql_ascii_database(postgres_url, tmp_path):
    with (
        encoded_as("SQL_ASCII", postgres_url) as direct,
        pgbouncer(direct, pool_size=4) as url,
        Service(tmp_path, database_url=url, workers=2) as service,
    ):
        admin, analyst = service.admin, service.new_caller("analyst")
        name = admin.upload({"town": TOWNS * 50}, policy={"columns": {"town": {"values": TOWNS}}})
        admin.budgets.grant(name, analyst.name, epsilon=15)
        admin.collections.create("os", mechanism="rr", epsilon=1, values=TOWNS)
        job = admin.http.post(f"/v1/datasets/{name}/risk", json={"quasi_identifiers": ["town"]})

        def ask(_):
            admin.http.post("/v1/collections/os/reports", json={"values": [0]}).raise_for_status()
            sql = f"SELECT town, COUNT(*) FROM {name} GROUP BY 1"
            try:
                return analyst.query(sql, epsilon=0.25, fresh=True)
            except BudgetExhausted:
                return None

        with ThreadPoolExecutor(8) as pool:
            answers = list(filter(None, pool.map(ask, range(80))))
        assert len(answers) == 60
        stored = analyst.queries.get(answers[0].body["id"]).rows
        assert stored == answers[0].rows
        assert [row["town"] for row in stored] == TOWNS
        assert admin.collections.estimates("os")["reports"] == 80
        assert admin.jobs.get(job.json()["id"]).wait(timeout=120).result["k"] == 50
        back_up(Settings(data_dir=service.data_dir, database_url=url), tmp_path / "backup")
        assert admin.results.prune(name, older_than_days=0) == {"deleted": 60}
        assert '"level": "error"' not in service.log


def test_a_pooler_cannot_make_a_running_service_seem_stopped(postgres_url):
    with pgbouncer(postgres_url, pool_size=1) as url:
        settings = Settings(database_url=url)
        with closing(Database.open(settings)) as database:
            assert is_in_use(database, settings)


def test_an_encoding_that_cannot_hold_all_text_is_refused(postgres_url):
    with (
        encoded_as("LATIN1", postgres_url) as url,
        closing(Database(make_url(url))) as database,
        pytest.raises(Conflict, match="encoding is LATIN1"),
    ):
        require_unicode(database)
