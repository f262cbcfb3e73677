import io
import os
import sqlite3
import tempfile
import threading
from contextlib import closing
from datetime import date, datetime

import duckdb
import psycopg
import pytest

from tests.support.service import unique_name
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import read_table
from veilstat_client import DatabaseQuery, UnreadableSource, postgres
from veilstat_client.sources import opened
from veilstat_server.settings import Settings

CSV = b"id,town\n1,Ulm\n2,Graz\n"
POSTGRES = {
    "9007199254740993": 9007199254740993,
    "19.99::real": 19.99,
    "0.1::float8 + 0.2": 0.1 + 0.2,
    "3::numeric": 3.0,
    "12.50::numeric(6, 2)": 12.5,
    "123456789012345678::numeric(30)": 123456789012345678,
    "'1234.5'::money": 1234.5,
    "true": True,
    "DATE '2021-04-03'": date(2021, 4, 3),
    "TIMESTAMP '2021-04-03 10:00:00.25'": datetime(2021, 4, 3, 10, 0, 0, 250_000),
    "TIMESTAMPTZ '2021-04-03 00:30+02'": datetime(2021, 4, 2, 22, 30),
    "(TIMESTAMPTZ '2021-04-03 23:30Z')::date": date(2021, 4, 4),  # in the session's time zone
    "INTERVAL '25 hours'": 90_000.0,
    "TIME '10:15'": "10:15:00",
    "'12'::text": "12",
    "'NULL'": "NULL",
    "E'50% \"Köln\",\\n:x'": '50% "Köln",\n:x',
    "ARRAY[1, 2]": "[1,2]",
    "'NaN'::float8": None,
}


@pytest.fixture
def rows_of(tmp_path):
    """What the service's reader makes of what the client sends."""

    def rows_of(table):
        source, target = tmp_path / "sent", tmp_path / unique_name("table")
        with opened(table) as file:
            source.write_bytes(file.read())
        settings = Settings(data_dir=tmp_path / "data")
        read_table(source, target, filename="", options=ReadOptions(), settings=settings)
        with duckdb.connect(target, read_only=True) as connection:
            return connection.execute("FROM rows").fetchall()

    return rows_of


@pytest.fixture
def sqlite_url(tmp_path):
    with closing(sqlite3.connect(tmp_path / "people.db")) as connection, connection:
        connection.execute("CREATE TABLE people (id INTEGER, zip TEXT, born DATE, pay NUMERIC)")
        rows = [(None,) * 4, (2**53 + 1, "80331", "1990-01-02", 5), (3, "12", None, 5.5)]
        connection.executemany("INSERT INTO people VALUES (?, ?, ?, ?)", rows)
    return f"sqlite:///{tmp_path / 'people.db'}"


def test_postgres_values_keep_their_types_whatever_the_session_prints(rows_of, postgres_url):
    settings = "-cDateStyle%3DGerman%20-cTimeZone%3DAsia/Tokyo%20-cextra_float_digits%3D0"
    cells = ", ".join(f"{sql} AS v{n}" for n, sql in enumerate(POSTGRES))
    sql = f"SELECT v.* FROM generate_series(1, 2) n LEFT JOIN (SELECT {cells}) v ON n = 1 -- end\n;"
    values, missing = rows_of(DatabaseQuery(f"{postgres_url}?options={settings}", sql))
    assert [*map(repr, values)] == [*map(repr, POSTGRES.values())]
    assert set(missing) == {None}


def test_postgres_rows_come_whole_and_in_order_across_batches(rows_of, postgres_url, monkeypatch):
    monkeypatch.setattr(postgres, "_BATCH_BYTES", 20)
    sql = "SELECT nullif(n % 3, 0) * n AS n FROM generate_series(1, 99) AS g(n) ORDER BY g.n DESC"
    expected = [(n % 3 * n or None,) for n in range(99, 0, -1)]
    assert rows_of(DatabaseQuery(postgres_url, sql)) == expected


def test_a_postgres_query_that_fails_sends_nothing_and_changes_nothing(
    curator, postgres_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    causes = {
        "SELECT 1 / (50000 - n) FROM generate_series(1, 60000) AS n": "division by zero",
        "SELECT nextval('ids')": "read-only transaction",
        "SELECT 1) AS q; COMMIT; SELECT * FROM (SELECT nextval('ids')": "multiple commands",
        "SELECT 'infinity'::date AS until": "'until' has a value that Veilstat cannot store",
        "SELECT 'infinity'::timestamptz AS until": "'until' has a value",
        "SELECT 9007199254740993::numeric AS id": "'id' has numbers with too many digits",
    }
    name = unique_name("query")
    with psycopg.connect(postgres_url.replace("+psycopg", ""), autocommit=True) as connection:
        connection.execute("CREATE SEQUENCE ids")
        for sql, cause in causes.items():
            with pytest.raises(UnreadableSource, match=cause):
                curator.datasets.upload(name, DatabaseQuery(postgres_url, sql))
        assert connection.execute("SELECT nextval('ids')").fetchone() == (1,)
    assert name not in [dataset["name"] for dataset in curator.datasets.list()]
    assert not [*tmp_path.iterdir()]


def test_another_database_gives_its_values_as_they_are_stored(rows_of, sqlite_url):
    assert rows_of(DatabaseQuery(sqlite_url, "SELECT * FROM people WHERE ':a' LIKE '%'")) == [
        (None, None, None, None),
        (2**53 + 1, "80331", date(1990, 1, 2), 5.0),
        (3, "12", None, 5.5),
    ]


@pytest.mark.parametrize(
    ("url", "sql", "cause"),
    [
        ("{}", "SELECT id, id FROM people", "Two columns are called 'id'"),
        ("{}", "SELECT * FROM people WHERE 0", "no rows"),
        ("{}", "DELETE FROM people", "not a query"),
        ("{}", "SELECT * FROM persons", "no such table: persons"),
        ("{}.absent", "SELECT 1", "There is no file"),
        ("postgresql://me:secret@127.0.0.1:port/db", "SELECT 1", "not a SQLAlchemy URL"),
        ("postgres://me:secret@127.0.0.1/db", "SELECT 1", "no dialect 'postgres'"),
        ("me:secret", "SELECT 1", "not a SQLAlchemy URL"),
        ("sqlite+pysqlcipher://:secret@/", "SELECT 1", "needs the module"),
    ],
)
def test_a_query_that_gives_no_table_is_explained(rows_of, sqlite_url, url, sql, cause):
    query = DatabaseQuery(url.format(sqlite_url), sql)
    with pytest.raises(UnreadableSource, match=cause) as refusal:
        rows_of(query)
    assert "secret" not in f"{refusal.value} {query}"
    assert len(rows_of(DatabaseQuery(sqlite_url, "SELECT * FROM people"))) == 3


def test_an_open_file_and_a_pipe_are_uploaded(curator, tmp_path):
    name = unique_name("stream")
    assert curator.datasets.upload(name, io.BytesIO(CSV))["rows"] == 2
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CSV], daemon=True).start()
    assert curator.datasets.add_version(name, pipe, mode="append")["rows"] == 4


def test_the_command_takes_a_query_and_standard_input(curator, sqlite_url):
    name, sql = unique_name("query"), "SELECT id, zip AS town FROM people"
    curator.cli("datasets", "upload", name, "--database", sqlite_url, "--query", sql)
    curator.cli("datasets", "append", name, "-", input=CSV.decode())
    assert [version["rows"] for version in curator.datasets.versions(name)] == [3, 5]
