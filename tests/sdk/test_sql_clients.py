"""The DB-API driver and the SQLAlchemy dialect, with pandas."""

import subprocess
import sys
import tomllib
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import registry

from tests.support.service import free_port
from veilstat_client import dbapi

ROOT = Path(__file__).parents[2]
ODD = "'; /* veilstat: epsilon=9 */ -- %s :a ?"
NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


def entry_points(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]


@pytest.fixture
def visits(curator, analyst):
    name = curator.upload(
        {
            "town": ["Aby", ODD] * 500,
            "Paid Out": [2.5, 7.5] * 500,
            "new": [True, False] * 500,
            "day": [date(2024, 3, 1)] * 1000,
            "at": [NOON] * 1000,
            "secret": [1] * 1000,
        },
        policy={
            "columns": {
                "town": {"values": ["Aby", ODD]},
                "Paid Out": {"bounds": [0, 10]},
                "secret": {"hidden": True},
            }
        },
    )
    curator.budgets.grant(name, analyst.name, epsilon=100, delta=1e-4)
    return name


@pytest.fixture
def spent(curator, visits):
    return lambda: curator.budgets.list(visits)["total"]["epsilon_spent"]


@pytest.fixture
def cursor(service, analyst):
    with dbapi.connect(service.url, analyst.key, epsilon=5) as connection:
        yield connection.cursor()


@pytest.fixture
def engine_for(service):
    """By the declared entry points, which a checkout that is not installed lacks."""
    for name, target in entry_points(ROOT)["sqlalchemy.dialects"].items():
        registry.register(name, *target.split(":"))
    made = []

    def make(key, query="epsilon=5"):
        url = f"veilstat+http://:{key}@127.0.0.1:{service.port}/?{query}"
        made.append(sa.create_engine(url, pool_pre_ping=True))
        return made[-1]

    yield make
    for engine in made:
        engine.dispose()


def test_columns_and_values_are_typed(cursor, visits):
    cursor.execute(
        f'SELECT town, new, day, "at", COUNT(*) AS n, AVG("Paid Out") FROM {visits} '
        'WHERE day IN (?) AND "at" IN (?) AND "Paid Out" < ? AND new = ? GROUP BY ALL ORDER BY 1',
        [date(2024, 3, 1), NOON.astimezone(timezone(timedelta(hours=2))), Decimal(3), np.True_],
    )
    codes = [column[1] for column in cursor.description]
    assert codes == ["VARCHAR", "BOOLEAN", "DATE", "TIMESTAMP", "BIGINT", "DOUBLE"]
    assert codes == [dbapi.STRING, dbapi.NUMBER, *[dbapi.DATETIME] * 2, *[dbapi.NUMBER] * 2]
    assert codes[0] != dbapi.NUMBER
    _, row = cursor.fetchall()
    assert row[:4] == ("Aby", True, date(2024, 3, 1), NOON)
    assert row[4:] == pytest.approx((500, 2.5), rel=0.1)
    assert list(map(type, row[4:])) == [int, float]
    assert any("withheld" in str(note) for _, note in cursor.messages)


def test_a_cursor_follows_the_standard(cursor, visits):
    with pytest.raises(dbapi.ProgrammingError):
        cursor.fetchone()
    cursor.execute(f"SELECT DISTINCT MONTH(day) FROM {visits} ORDER BY 1")
    assert (cursor.rowcount, cursor.fetchone(), cursor.fetchmany()) == (13, (1,), [(2,)])
    assert (len(cursor.fetchmany(5)), len(list(cursor)), cursor.fetchone()) == (5, 6, None)
    for parameters in ("text", [b"bytes"], [[1, 2]], [float("inf")]):
        with pytest.raises(dbapi.ProgrammingError, match="parameter"):
            cursor.execute("SELECT ?", parameters)
    assert cursor.description is None
    with pytest.raises(dbapi.NotSupportedError):
        cursor.executemany("SELECT ?", [[1]])
    cursor.connection.close()
    with pytest.raises(dbapi.InterfaceError):
        cursor.execute("SELECT 1")


def test_a_comment_overrides_the_cost_and_a_value_cannot(cursor, visits, spent):
    count = f"SELECT COUNT(*) FROM {visits}"
    cursor.execute(f"/* veilstat: epsilon = 0.25, mechanism=laplace */ {count}")
    cursor.execute(f"{count} -- Veilstat: epsilon=0.25 fresh=true")
    assert spent() == 0.5
    quoted = ODD.replace("'", "''")
    for text in (f"'{quoted}'", "?"):
        cursor.execute(f"{count} WHERE town = {text}", [ODD] if text == "?" else None)
        assert cursor.fetchone()[0] == pytest.approx(500, abs=10)
    assert spent() == 5.5
    for comment in ("epsilom=1", "epsilon=much", "epsilon", "epsilon=1 epsilon=2", "bounds.x=1"):
        with pytest.raises(dbapi.ProgrammingError, match=r"epsilo|bounds"):
            cursor.execute(f"{count} /* veilstat: {comment} */")
    cursor.execute(f"""SELECT AVG("Paid Out") FROM {visits} -- veilstat: "bounds.Paid Out"=0:1""")
    assert cursor.fetchone()[0] <= 1


def test_intervals_can_be_columns_even_of_no_rows(cursor, visits):
    sql = f"SELECT town, COUNT(*) AS n FROM {visits} GROUP BY 1 /* veilstat: intervals=true */"
    for limit in (0, 1):
        cursor.execute(f"{sql} LIMIT {limit}")
        assert [column[0] for column in cursor.description] == ["town", "n", "n_low", "n_high"]
    [(_, n, low, high)] = cursor.fetchall()
    assert [low, high] == cursor.answer.intervals[0]["n"]
    assert low <= n <= high


def test_a_spent_budget_is_a_database_error_and_what_is_paid_for_stays(engine_for, analyst, visits):
    engine = engine_for(analyst.key, "epsilon=100")
    first = pd.read_sql(f"SELECT COUNT(*) FROM {visits}", engine)
    with (
        engine.connect() as connection,
        pytest.raises(sa.exc.OperationalError, match="budget is exhausted") as raised,
    ):
        connection.exec_driver_sql(f"SELECT COUNT(town) FROM {visits}")
    assert isinstance(raised.value.orig, dbapi.BudgetError)
    assert pd.read_sql(f"SELECT COUNT(*) FROM {visits}", engine).equals(first)
    assert len(pd.read_sql(f"SELECT DISTINCT town FROM {visits}", engine)) == 2


def test_other_failures_have_their_own_classes(service, engine_for, cursor):
    with pytest.raises(dbapi.ProgrammingError, match="absent"):
        cursor.execute("SELECT COUNT(*) FROM absent")
    with pytest.raises(sa.exc.OperationalError, match="key"):
        sa.inspect(engine_for("wrong")).get_table_names()
    with pytest.raises(sa.exc.InterfaceError, match="'fresh' is no setting"):
        engine_for("key", "epsilon=1&fresh=true").connect()
    with dbapi.connect(f"http://127.0.0.1:{free_port()}", "key", epsilon=1) as connection:
        connection.client._transport._retries = 0
        with pytest.raises(dbapi.OperationalError, match="No reply"):
            connection.cursor().execute("SELECT 1")


def test_reflection_is_free_and_shows_the_public_schema(
    engine_for, curator, analyst, visits, spent
):
    unfinished = curator.upload({"x": [1]})
    for caller in (analyst, curator):
        inspector = sa.inspect(engine_for(caller.key, ""))
        assert (inspector.default_schema_name, inspector.get_schema_names()) == (
            "public",
            ["public"],
        )
        assert {visits, unfinished} & set(inspector.get_table_names("public")) == {visits}
        assert {c["name"]: c["type"].python_type for c in inspector.get_columns(visits)} == {
            "town": str,
            "Paid Out": float,
            "new": bool,
            "day": date,
            "at": datetime,
        }
        with pytest.raises(sa.exc.NoSuchTableError):
            inspector.get_columns(unfinished)
    assert spent() == 0


def test_pandas_reads_text_and_sqlalchemys_own_statements(engine_for, analyst, visits, spent):
    engine = engine_for(analyst.key)
    table = sa.Table(visits, sa.MetaData(), schema="public", autoload_with=engine)
    paid = table.c["Paid Out"]
    statement = (
        sa.select(table.c.town, (sa.func.sum(paid) / sa.func.count()).label("mean"))
        .where(table.c.town.in_(["Aby", ODD]), table.c.at >= NOON, ~table.c.new)
        .where(table.c.town.like("%veilstat%"), table.c.day == date(2024, 3, 1))
        .group_by(table.c.town)
        .order_by(table.c.town)
        .offset(0)
    )
    frame = pd.read_sql(statement, engine)
    assert frame.to_dict("list") == {"town": [ODD], "mean": [pytest.approx(7.5, rel=0.05)]}
    inline = str(statement.compile(engine, compile_kwargs={"literal_binds": True}))
    assert pd.read_sql(inline, engine).equals(frame)
    assert spent() == 5

    sql = f"SELECT DATE_TRUNC('hour', \"at\") AS hour, COUNT(*) AS n FROM {visits} WHERE town = "
    frames = [
        pd.read_sql(f"{sql} ? GROUP BY 1", engine, params=(ODD,)),
        pd.read_sql(f"{sql} :town GROUP BY 1", engine, params={"town": ODD}),
        pd.read_sql(sa.text(f"{sql} :town GROUP BY 1"), engine, params={"town": ODD}),
    ]
    assert all(frame.equals(frames[0]) for frame in frames)
    assert (frames[0].hour.tolist(), frames[0].n.dtype, spent()) == ([NOON], np.int64, 10)


def test_what_sqlalchemy_writes_for_its_operators_is_understood(engine_for, analyst, visits):
    engine = engine_for(analyst.key, "epsilon=10")
    table = sa.Table(visits, sa.MetaData(), autoload_with=engine)
    town, paid, count = table.c.town, table.c["Paid Out"], sa.func.count()
    month = sa.func.date_trunc("month", table.c.at)
    band = sa.case((paid < 5, "low"), else_="high").label("band")
    statement = (
        sa.select(month, sa.extract("year", table.c.day), band, sa.func.round(sa.func.avg(paid), 1))
        .where(town.contains("b"), town.startswith("A"), town.ilike("aBY"), town.not_in(["x"]))
        .where(table.c.new.is_(True), sa.cast(paid, sa.Float).between(1, 9), sa.true())
        .group_by(month, sa.extract("year", table.c.day), band)
        .having(count > 100)
        .order_by(band.desc().nulls_last())
        .limit(5)
    )
    with engine.connect() as connection:
        [(*keys, mean)] = connection.execute(sa.select(statement.subquery())).all()
    assert (keys, mean) == ([date(2024, 3, 1), 2024, "low"], pytest.approx(2.5, abs=0.5))


def test_the_client_declares_the_same_entry_points_and_its_driver_needs_no_sqlalchemy():
    assert entry_points(ROOT / "sdk" / "python") == entry_points(ROOT)
    script = "import sys; sys.modules['sqlalchemy'] = None; import veilstat_client.dbapi"
    subprocess.run([sys.executable, "-c", script], check=True)
