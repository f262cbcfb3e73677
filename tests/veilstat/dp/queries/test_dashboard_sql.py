"""The statements that SQL tools write, against DuckDB's exact answers."""

import duckdb
import pytest

from veilstat_client import InvalidRequest, NotFound

BY_SEX = "SELECT sex, COUNT(*) AS n, AVG(age) AS age FROM {t} GROUP BY sex"


def spent(curator, name):
    return curator.budgets.list(name)["total"]["epsilon_spent"]


def values(answer):
    return [tuple(row.values()) for row in answer.rows]


def roughly(value):
    """At these costs, that is over 20 times the scale of the noise."""
    return pytest.approx(value, rel=0.02) if type(value) in (int, float) else value


def test_browsing_is_free(curator, people):
    sexes = [("Female",), ("Male",)]
    for sql, expected in {
        "SELECT 1": [(1,)],
        "select 'a' AS x, 1 + 1, TRUE, current_schema();": [("a", 2, True, "public")],
        "SELECT * FROM (SELECT 1 AS x) AS probe WHERE x = 1": [(1,)],
        "SELECT * FROM public.{t} LIMIT 0": [],
        "SELECT TOP 0 * FROM {t}": [],
        "SELECT age + 1 FROM {t} WHERE (0 = 1)": [],
        "SELECT * FROM (SELECT age, sex FROM {t} WHERE age > 1) AS v LIMIT 0": [],
        "SELECT * FROM (" + BY_SEX + ") AS v WHERE FALSE": [],
        BY_SEX + " LIMIT 0": [],
        "SELECT DISTINCT sex FROM {t}": sexes,
        "SELECT DISTINCT sex AS v FROM (SELECT * FROM public.{t}) AS a LIMIT 1000": sexes,
        "SELECT DISTINCT sex FROM (SELECT sex, age FROM {t}) AS a": sexes,
        "SELECT DISTINCT sex FROM (" + BY_SEX + ") AS v": sexes,
        "SELECT sex FROM {t} WHERE age > 200 GROUP BY 1 ORDER BY 1 DESC": sexes[::-1],
        "SELECT DISTINCT sex FROM {t} WHERE sex <> 'Male'": sexes[:1],
    }.items():
        answer = curator.query(sql.format(t=people), epsilon=1)
        assert curator.query(sql.format(t=people)).rows == answer.rows
        assert (values(answer), answer.body["id"]) == (expected, None), sql
    assert spent(curator, people) == 0
    assert not list(curator.queries.history(people))
    plan = curator.queries.plan(f"SELECT DISTINCT sex FROM {people}", epsilon=1)
    assert plan["cost"]["epsilon"] == 0
    for ask in (curator.query, curator.queries.plan, curator.rehearsal.query):
        with pytest.raises(InvalidRequest, match="Give epsilon"):
            ask(f"SELECT DISTINCT age FROM {people}")


def test_no_rows_still_give_the_public_columns_and_their_types(curator, analyst, people):
    sql = f"SELECT * FROM {people} LIMIT 0"
    with pytest.raises(NotFound):
        analyst.query(sql, epsilon=1)
    body = curator.query(sql, epsilon=1).body
    assert dict(zip(body["columns"], body["types"], strict=True)) == {
        "age": "integer",
        "income": "number",
        "sex": "text",
        "Home Town": "text",
        "smoker": "boolean",
        "born": "date",
        "seen": "timestamp",
    }
    body = curator.query(BY_SEX.format(t=people) + " LIMIT 0", epsilon=1).body
    assert (body["types"], body["noisy"]) == (["text", "integer", "number"], ["n", "age"])


def test_undeclared_keys_are_selected_privately_for_the_whole_cost(curator):
    name = curator.upload({"town": ["Aby"] * 500 + ["lone"]}, policy={})
    answer = curator.query(f"SELECT DISTINCT town FROM {name}", epsilon=1, delta=1e-9)
    assert values(answer) == [("Aby",)]
    assert answer.body["split"] == [{"purpose": "selecting groups", "share": 1}]
    assert spent(curator, name) == 1


def test_wrappers_and_other_spellings_mean_what_they_do_elsewhere(curator, people, people_table):
    """Each is beside its spelling for DuckDB, where that differs."""
    top = "SELECT sex, smoker, COUNT(*) AS n FROM {t} GROUP BY 1, 2"
    statements = [
        "SELECT * FROM (" + BY_SEX + ") AS v ORDER BY sex DESC LIMIT 1000",
        "SELECT v.age * 2 AS x FROM (" + BY_SEX + ") v WHERE sex = 'Male' AND n > 5",
        "WITH v AS (" + BY_SEX + ") SELECT v.* FROM v ORDER BY 1",
        "SELECT sex, SUM(n), MAX(age) FROM (" + BY_SEX + ") v GROUP BY sex ORDER BY sex",
        "SELECT SUM(n) FROM (SELECT COUNT(*) AS n FROM {t}) v",
        "SELECT * FROM (SELECT * FROM (" + top + " ORDER BY 1, 2 LIMIT 4 OFFSET 1) a) b OFFSET 2",
        "SELECT COUNT(*), COUNT(*), AVG(age) AS count_1 FROM {t}",
        "SELECT POWER(AVG(age), 2), PI() FROM {t} WHERE smoker = 1 AND 1 = 1",
        "SELECT COUNT(*) FROM {t} WHERE born >= TIMESTAMP '1991-01-01 00:00:00'",
        "SELECT COUNT(*) FROM {t} WHERE seen < CURRENT_DATE - INTERVAL 30 DAY",
        "SELECT COUNT(*) FROM {t} WHERE CAST(age AS BIGINT) > 50 AND CAST(sex AS TEXT) = 'Male'",
        BY_SEX + " ORDER BY sex FETCH FIRST 1 ROWS ONLY",
        ("SELECT TOP 1 sex, MEAN(age) FROM ({t}) AS p GROUP BY p.sex ORDER BY sex DESC;",
         "SELECT sex, AVG(age) FROM t GROUP BY sex ORDER BY sex DESC LIMIT 1"),
        ("SELECT VAR(age), VARP(age), STDEV(age), STDEVP(age), COUNT_BIG(*) FROM dbo.{t}",
         "SELECT VAR_SAMP(age), VAR_POP(age), STDDEV(age), STDDEV_POP(age), COUNT(*) FROM t"),
        ("SELECT AVG(ISNULL(public.{t}.income, 0)) FROM public.{t}",
         "SELECT AVG(COALESCE(income, 0)) FROM t"),
    ]  # fmt: skip
    with duckdb.connect() as connection:
        connection.register("t", people_table)
        for statement in statements:
            sql, exact = statement if isinstance(statement, tuple) else (statement, statement)
            rows = values(curator.query(sql.format(t=people), epsilon=50))
            expected = connection.sql(exact.format(t="t")).fetchall()
            assert rows == [tuple(map(roughly, row)) for row in expected], sql


def test_a_repeated_name_is_numbered(curator, people):
    sql = f"SELECT COUNT(*) n, AVG(age) n, SUM(age) n_1, COUNT(*) n FROM {people} LIMIT 0"
    assert curator.query(sql, epsilon=1).body["columns"] == ["n", "n_2", "n_1", "n_3"]


def test_a_wrapper_that_changes_nothing_gets_the_stored_answer(curator, people):
    first = curator.query(sql := BY_SEX.format(t=people), epsilon=1)
    again = curator.query(f"SELECT * FROM ({sql}) AS v", epsilon=1)
    assert (again.replayed, again.rows) == (True, first.rows)


def test_what_cannot_work_is_refused_with_the_way_out(curator, people):
    for sql, message in {
        "SELECT * FROM {t} LIMIT 100": "Rows are never released.*LIMIT 0",
        "SELECT DISTINCT * FROM {t}": "Rows are never released",
        "SELECT DISTINCT note FROM {t}": "note",
        "SELECT note FROM {t} LIMIT 0": "note",
        "SELECT COUNT(*) FROM information_schema.tables": "no system tables",
        "SELECT COUNT(*) FROM a.{t} JOIN b.{t} USING (age)": "several schemas",
        "WITH {t} AS (SELECT 1 AS x) SELECT * FROM public.{t}": "Rename the CTE",
        "SELECT COUNT(*) FROM {t} WHERE seen < Now()": "CURRENT_DATE",
        "SELECT COUNT(*) n, AVG(age) n FROM {t} ORDER BY n": "Two results are called 'n'",
        "SELECT * FROM (" + BY_SEX + " LIMIT 1) v ORDER BY n": "Move LIMIT",
        "SELECT sex, COUNT(*) FROM (" + BY_SEX + ") v GROUP BY sex": "noisy answers",
        "SELECT income FROM (" + BY_SEX + ") v": "income",
        "SELECT TOP 1 COUNT(*) FROM {t} LIMIT 2": "cannot be parsed",
        "SELECT age": "Name one dataset",
    }.items():
        with pytest.raises(InvalidRequest, match=message):
            curator.query(sql.format(t=people), epsilon=1)
    assert spent(curator, people) == 0


def test_parameters_stay_values(curator, people):
    texts = ["O'Fallon", "' OR 1=1 --", "\\'); DROP", "?", ":a $1 %s", "$$", "/* */\n", "a\0b", ""]
    answer = curator.query("SELECT " + ", ".join("?" * len(texts)), parameters=texts, epsilon=1)
    assert values(answer) == [tuple(texts)]
    others = {"limit": 1, "b": -2.5e-7, "c": True, "d": None, "e": -(2**62)}
    answer = curator.query("SELECT :b, :c, :d, :e, ':c' LIMIT :limit", parameters=others, epsilon=1)
    assert values(answer) == [(-2.5e-7, True, None, -(2**62), ":c")]

    sql = f'SELECT COUNT(*) FROM {people} WHERE "Home Town" = {{}} AND born > {{}} LIMIT {{}}'
    bound = curator.query(sql.format(*"???"), parameters=["O'Fallon", "1990-06-01", 5], epsilon=1)
    written = curator.query(sql.format("'O''Fallon'", "'1990-06-01'", 5), epsilon=1)
    assert (written.replayed, written.rows) == (True, bound.rows)
    assert "O'Fallon" in next(curator.queries.history(people))["summary"]


def test_parameters_that_do_not_fit_are_refused(curator, people):
    for sql, parameters, message in [
        ("SELECT COUNT(*) FROM ?", [people], "cannot stand for a name"),
        ("SELECT COUNT(*) AS ? FROM {t}", ["n"], "cannot stand for a name"),
        ("SELECT AVG({t}.?) FROM {t}", ["age"], "cannot stand for a name"),
        ("SELECT AVG(?) FROM {t}", ["age"], "needs numbers"),
        (BY_SEX + " ORDER BY (?)", [1], "cannot pick"),
        ("SELECT sex FROM {t} GROUP BY ?", [1], "cannot pick"),
        ("SELECT ?, ?", [1], r"\? 2 times, and 1 values"),
        ("SELECT 1", [1], r"\? 0 times"),
        ("SELECT :a", {"b": 1}, "No value is given for :a"),
        ("SELECT :a", [1], "as an object"),
        ("SELECT " + ", ".join([":a"] * 30), {"a": "x" * 9000}, "with repeats"),
        ("SELECT ?", [float("nan")], "finite|valid"),
        ("SELECT ?", ["\ud800"], "valid|fit"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            curator.query(sql.format(t=people), parameters=parameters, epsilon=1)
    assert spent(curator, people) == 0


def test_the_command_line_binds_parameters_and_prints_a_free_answer_as_csv(curator, people):
    sql = f"SELECT DISTINCT sex FROM {people} WHERE sex = ?"
    result = curator.cli("query", sql, "-e1", "--parameters", '["Male"]', "--csv")
    assert result.stdout.split() == ["sex", "Male"]
