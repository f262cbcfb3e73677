"""Bad input names its cause, and costs nothing."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

COUNT = "SELECT COUNT(*) FROM t"
BAD_SQL = {
    "": "must start with SELECT",
    "DROP TABLE t": "must start with SELECT",
    f"{COUNT}; {COUNT}": "one SELECT",
    "SELECT COUNT(* FROM t": "cannot be parsed",
    f"{COUNT} WHERE sex = 'Male": "cannot be parsed",
    "SELECT COUNT(*)": "Name one dataset",
    "SELECT COUNT(*) FROM read_csv('x')": "not supported",
    "SELECT * FROM t": "never released",
    "SELECT 1 FROM t": "never released",
    "SELECT age, COUNT(*) FROM t": "Put 'age' in GROUP BY",
    "SELECT MAX(age) FROM t": "QUANTILE",
    "SELECT MODE(age) FROM t": "Supported: ",
    "SELECT SUM(DISTINCT age) FROM t": "not supported",
    "SELECT COUNT(DISTINCT age) FROM t": "Only the privacy unit",
    "SELECT SUM(sex) FROM t": "needs numbers",
    "SELECT SUM(AVG(age)) FROM t": "cannot stand in",
    "SELECT QUANTILE(age, 1) FROM t": "strictly between",
    "SELECT COUNT(*) OVER () FROM t": "never released",
    "SELECT DISTINCT COUNT(*) FROM t": "not supported",
    "SELECT AVG(agee) FROM t": "Did you mean 'age'?",
    "SELECT AVG(AGEE) FROM t": "Did you mean 'age'?",
    "SELECT COUNT(note) FROM t": "no column 'note'",
    f"{COUNT} WHERE notes = 'private'": "'smoker', 'born', 'seen'.",  # and not the hidden one
    "SELECT COUNT(HomeTown) FROM t": 'Write it as "Home Town".',
    f'{COUNT} WHERE sex = "Male"': "text goes in single quotes",
    f"{COUNT} WHERE EXISTS ({COUNT} WHERE smoker)": "would mix people",
    f"{COUNT} WHERE age IN (SELECT age FROM t)": "would mix different people's rows",
    f"{COUNT} TABLESAMPLE (10 PERCENT)": "not supported",
    f"{COUNT} GROUP BY sex WITH ROLLUP": "not supported",
    f"{COUNT} GROUP BY 3": "no selected value number 3",
    f"{COUNT} LIMIT 10 PERCENT": "not supported",
    f"{COUNT} WHERE age IN (SELECT 1)": "needs a FROM",
    f"{COUNT} WHERE age": "type boolean",
    f"{COUNT} WHERE age = 'forty'": "does not fit 'age'",
    f"{COUNT} WHERE sex > 1": "does not fit 'sex'",
    f"{COUNT} WHERE born = '31.02.2020'": "a date such as",
    f"{COUNT} WHERE seen > '2021-01-01+02:00'": "Write a date as",
    f"{COUNT} WHERE seen IN ('2021-01-01 12.5')": "2024-01-31",
    f"{COUNT} WHERE born > DATE '2021-W01-1'": "Write a date as",
    f"{COUNT} WHERE seen > TIMESTAMP '2021-01-01 12:00+02:00'": "Write TIMESTAMPTZ",
    f"{COUNT} WHERE seen > '2021-01-01 12:00:00.6'::TIMESTAMP(0)": "not supported",
    f"{COUNT} GROUP BY DATE_TRUNC('day', seen, 'CET')": "DATE_TRUNC has 3 arguments",
    "SELECT COUNT_IF(smoker, age > 1) FROM t": "COUNT_IF has 2 arguments",
    f"{COUNT} GROUP BY sex ORDER BY 'sex'": "would have no effect",
    f"{COUNT} GROUP BY sex ORDER BY 1.0": "would have no effect",
    "SELECT QUANTILE(age, [0.1, 0.9]) FROM t ORDER BY 1": "Order by the name of one",
    f"{COUNT} GROUP BY": "Name the keys",
    f"{COUNT} WHERE age IN (1, income)": "IN takes constants",
    f"{COUNT} WHERE age > 1e308 * 10": "finite",
    f"{COUNT} WHERE born < seen": "type date",
    f"{COUNT} WHERE age = NULL": "IS NULL",
    f"{COUNT} WHERE age > 1e999": "finite",
    f"{COUNT} WHERE CAST(sex AS INTEGER) = 1": "can fail on one person's row",
    f"{COUNT} WHERE ERROR(sex) IS NULL": "not supported",
    f"{COUNT} WHERE REGEXP_MATCHES(sex, '(a+)+')": "not supported",
    f"{COUNT} WHERE sex LIKE '{'%a' * 101}'": "LIKE takes 200 bytes",
    f"{COUNT} WHERE {'(' * 500}smoker{')' * 500}": "may nest",
    f"{COUNT} WHERE {'NOT ' * 5000}smoker": "cannot be parsed",
    f"{COUNT} WHERE {'age + ' * 3000}1 > 0": "may nest",
    f"{COUNT} WHERE {'NULLIF(' * 30}age{', 1)' * 30} > 0": "steps a row",
    f"{COUNT} WHERE {'ROUND(' * 25}age{', 1)' * 25} > 0": "operations deep",
    f"{COUNT} WHERE CASE age IN ({', '.join(map(str, range(9000)))}) {'WHEN smoker THEN smoker ' * 9} END": "steps a row",  # noqa: E501
    f"{COUNT} GROUP BY {'1, ' * 500}1": "200 items",
    f"{COUNT} WHERE COALESCE({'age, ' * 30_000}1) > 0": "names, keywords and signs",
    f"{COUNT} GROUP BY COALESCE(sex, '{'x' * 201}')": "200 bytes",
    f"{COUNT} WHERE age IN ({'1, ' * 10_000}1)": "IN takes",
    f"{COUNT} GROUP BY WIDTH_BUCKET(age, 0, 1, 999), WIDTH_BUCKET(income, 0, 1, 999)": "groups",
}
BAD_FIELDS = [
    ({"epsilon": 0}, "epsilon"),
    ({"epsilon": -1}, "epsilon"),
    ({"epsilon": float("nan")}, "epsilon"),
    ({"epsilon": float("inf")}, "epsilon"),
    ({"epsilon": 101}, "epsilon"),
    ({"epsilon": 1e-300}, "epsilon"),
    ({"epsilon": True}, "epsilon"),
    ({"delta": 0.5}, "delta"),
    ({"mechanism": "none"}, "mechanism"),
    ({"seed": 1}, "seed"),
    (dict.fromkeys(map(str, range(100_000)), 0), None),
    ({"epsilon": None, "rho": 0.1, "mechanism": "gaussian"}, "rho"),
    ({"bounds": {"age": [5, 5]}}, "bounds.age"),
    ({"bounds": {"sex": [0, 1]}}, "bounds.sex"),
    ({"bounds": {"note": [0, 1]}}, "bounds.note"),
    ({"max_rows_per_unit": 0}, "max_rows_per_unit"),
    ({"aggregates": [{"function": "min", "column": "age"}]}, "aggregates.0"),
    ({"aggregates": [{"function": "sum"}]}, "aggregates.0"),
    ({"group_by": ["note"]}, "group_by.0"),
    ({"group_by": [{"column": "age", "edges": [3, 2]}]}, "group_by.0"),
    ({"where": [{"column": "age", "op": "=", "value": "x"}]}, "where.0"),
    ({"where": [{"column": "sex", "op": "=", "value": "\ud800"}]}, "where.0.value"),
    ({"where": [{"any": [{"column": "age", "op": "in", "value": 3}]}]}, "where.0.any.0"),
    ({"where": [{"column": "seen", "op": ">", "value": "2021-01-01+02:00"}]}, "where.0"),
    ({"where": [{}]}, "where.0"),
    ({"order_by": [{"column": "age"}]}, "order_by.0"),
]


def post(caller, body):
    headers = {"Content-Type": "application/json"}
    return caller.http.post("/v1/queries", content=json.dumps(body), headers=headers)


def spent(curator, name):
    return curator.budgets.list(name)["total"]["epsilon_spent"]


def test_unsupported_sql_is_explained_and_free(curator, people):
    for sql, cause in BAD_SQL.items():
        reply = post(curator, {"sql": sql.replace("FROM t", f"FROM {people}"), "epsilon": 1})
        assert (reply.status_code, sql[:80]) == (422, sql[:80])
        assert reply.headers["content-type"] == "application/problem+json"
        assert cause in reply.json()["detail"], sql[:80]
        assert reply.json()["field"] == "sql"
    assert spent(curator, people) == 0


def test_a_bad_field_is_named_and_free(curator, people):
    good = {"dataset": people, "aggregates": [{"function": "count"}], "epsilon": 1}
    for change, field in BAD_FIELDS:
        reply = post(curator, good | change)
        assert (reply.status_code, reply.json()["field"]) == (422, field), change
    assert "Give epsilon" in post(curator, good | {"epsilon": None}).json()["detail"]
    assert "do not mix" in post(curator, good | {"sql": COUNT}).json()["detail"]
    assert spent(curator, people) == 0


@pytest.mark.parametrize(
    ("content", "status"),
    [(b"{", 422), (b"\xff\xfe{", 422), (b"[" * 100_000, 422), (b" " * (16 * 2**20 + 1), 413)],
    ids=["cut short", "not UTF-8", "nested", "too large"],
)
def test_a_bad_body_gets_a_problem_document(curator, content, status):
    headers = {"Content-Type": "application/json"}
    for body in (content, iter([content])):  # with and without a declared length
        reply = curator.http.post("/v1/queries", content=body, headers=headers)
        assert reply.status_code == reply.json()["status"] == status


def nested(inner):
    pair = st.tuples(
        inner, st.sampled_from(["+", "/", "*", "=", "<", "AND", "OR", "IS", "LIKE"]), inner
    )
    names = (
        "ABS ROUND FLOOR COALESCE NULLIF IF YEAR DATE DATE_TRUNC LOWER SUM COUNT MEDIAN QUANTILE"
    )
    call = st.tuples(st.sampled_from(names.split()), st.lists(inner, max_size=3))
    return st.one_of(
        pair.map(lambda parts: f"({' '.join(parts)})"),
        call.map(lambda parts: f"{parts[0]}({', '.join(parts[1])})"),
        st.tuples(inner, inner).map(lambda parts: "CASE WHEN {} THEN {} END".format(*parts)),
        inner.map("-{}".format),
        inner.map("({} IN (1, 2))".format),
    )


ATOMS = "age income sex smoker born seen 0 0.5 1e308 9223372036854775807 'month' '%a' NULL TRUE *"
EXPRESSIONS = st.recursive(st.sampled_from(ATOMS.split()), nested, max_leaves=5)
SHAPES = [
    "SELECT COUNT(*) AS n FROM {t} WHERE {e}",
    "SELECT COUNT(*) AS n, {e} AS k FROM {t} GROUP BY {e}",
    "SELECT AVG({e}), MEDIAN({e}) FROM {t}",
    "SELECT {e} AS x FROM {t} GROUP BY sex HAVING COUNT(*) > 0 ORDER BY {e}",
]


def test_any_expression_is_answered_or_refused_for_free(curator, people):
    statuses = []

    @settings(max_examples=400)
    @given(st.sampled_from(SHAPES), EXPRESSIONS)
    def ask(shape, expression):
        sql = shape.format(t=people, e=expression)
        statuses.append(post(curator, {"sql": sql, "epsilon": 1, "fresh": True}).status_code)
        assert statuses[-1] in (200, 422)

    ask()
    assert spent(curator, people) == statuses.count(200) > 20
