"""An expression takes the same work on every row, whichever person it singles out."""

import sys
import unicodedata

import duckdb
import pytest
from sqlglot import exp

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.sql import query_from_sql
from veilstat.dp.queries.parsing.syntax import parse_select
from veilstat.engines.expressions import ExpressionCompiler, call
from veilstat.privacy.plan import operations
from veilstat.privacy.plan.expressions import Operation
from veilstat.privacy.policy import Rules, bind_policy

TYPES = {"id": "integer", "pay": "number", "name": "text"}
COLUMNS = tuple(Column(name, ColumnType(kind)) for name, kind in TYPES.items())
POLICY = bind_policy(Rules(privacy_unit=None), COLUMNS)
ROWS = 5000
TEXT_FUNCTIONS = (exp.Lower, exp.Upper, exp.Contains, exp.StartsWith, exp.EndsWith)


def parsed(text):
    query = query_from_sql(parse_select(f"SELECT COUNT(*) FROM t WHERE {text}"), POLICY)
    return query.filter


def nested(text, times):
    return "LOWER(UPPER(" * times + text + "))" * times


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            nested(f"CASE WHEN id = 4711 AND pay >= 9 THEN '{'é' * 10_000}' END", 9) + " = ''",
            "200 b",
        ),
        (f"COALESCE(NULLIF(name, 'Ann'), UPPER('{'a' * 201}')) LIKE '%b%'", "200 bytes"),
        (" OR ".join([nested("name", 10) + " = 'a'"] * 5), "steps a row"),
        (" OR ".join([f"name LIKE '%{'a' * 9000}b%'"] * 3), "steps a row"),
        (" OR ".join([f"id IN ({', '.join(map(str, range(9000)))})"] * 3), "steps a row"),
        (nested(f"COALESCE({', '.join(['name'] * 50)})", 1) + " = 'a'", "steps a row"),
    ],
    ids=["long result", "long fallback", "case changes", "patterns", "lists", "options"],
)
def test_costly_text_is_refused(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parsed(text)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (f"name = {nested(repr('Ab' * 5000), 15)}", f"name = '{'ab' * 5000}'"),
        ("pay > ROUND(ABS(0.1 - 0.35) * 3, 1) + FLOOR(7 / 2)", "pay > 3.8"),
        ("id = 9007199254740992 + 1", "id = 9007199254740993"),
        ("id = 1 AND 'abc' LIKE '%b%'", "id = 1 AND TRUE"),
        ("UPPER(IF(id = 1, 'ann', name)) = 'A'", "IF(id = 1, 'ANN', UPPER(name)) = 'A'"),
        ("COALESCE(name, 'ann') LIKE 'a%'", "COALESCE(name LIKE 'a%', TRUE)"),
    ],
    ids=["text", "decimals", "integers", "pattern", "choice", "fallback"],
)
def test_constants_are_folded_in_the_plan(written, meant):
    assert parsed(written) == parsed(meant)


@pytest.mark.parametrize("operation", [Operation.LOWER, Operation.UPPER])
def test_constants_change_case_as_columns_do(operation):
    """But for recent letters, on which Python's and DuckDB's editions of Unicode may differ."""

    def is_old(text):
        return all(unicodedata.ucd_3_2_0.category(letter) != "Cn" for letter in text)

    letters = (x for x in map(chr, range(sys.maxunicode // 8)) if x.lower() != x.upper())
    text = "".join(x for x in letters if is_old(x + x.lower() + x.upper())) + "ΟΔΟΣ"
    with duckdb.connect() as connection:
        [(expected,)] = connection.execute(f"SELECT {operation}(?)", [text]).fetchall()
    assert operations.change_case(operation, operations.constant(text)).value == expected


def test_text_functions_read_nothing_but_columns():
    choice = f"CASE WHEN id = 4711 THEN '{'é' * 100}' ELSE COALESCE(UPPER(name), 'x') END"
    sql = ExpressionCompiler(COLUMNS).compile(parsed(f"{nested(choice, 3)} LIKE '%a%'"))
    operands = {type(function.this.unnest()) for function in sql.find_all(*TEXT_FUNCTIONS)}
    assert operands == {exp.Lower, exp.Upper, exp.Column}


@pytest.fixture(scope="module")
def rows():
    """Only the last row has the id 4711, which the column's extremes do not rule out elsewhere."""
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute(
            "CREATE TABLE t AS SELECT if(range = $rows - 1, 4711, range * 2) AS c0,"
            " range + 0.5e0 AS c1, range::VARCHAR AS c2 FROM range($rows)",
            {"rows": ROWS},
        )
        yield connection


@pytest.mark.parametrize(
    "text",
    [
        "id = 4711 AND ABS(pay) > 1",
        "id <> 4711 OR ABS(pay) > 1",
        "NOT (id <> 4711 OR ABS(pay) > 1)",
        "IF(id = 4711, ABS(pay), 0) > 1",
        "IF(id = 4711 AND ABS(pay) > 1, 1, 0) = 1",
        "CASE WHEN id <> 4711 THEN 0 WHEN ABS(pay) > 1 THEN 1 END = 1",
        "COALESCE(NULLIF(id, 4711), ABS(pay)) > 1",
        "COALESCE(NULLIF(id, 4711), pay, pay) > 1",
        "IF(id = 4711, ABS(pay), 0) IN (0, 1, 2)",
        "IF(id = 4711, ABS(pay), 0) NOT IN (0, 1, 2)",
        "IF(id = 4711, ABS(pay), 0) IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9)",
        "IF(id = 4711, 1, 1e308) * 1e308 * 0 + ABS(pay) > 1",
        "id / (IF(id = 4711, 1, 0) * ABS(pay)) > 1",
        "WIDTH_BUCKET(IF(id = 4711, 1e9, -1e9) + ABS(pay), 0, 1, 5) > 1",
    ],
)
def test_no_operand_is_skipped_for_any_row(rows, text):
    """Each use of `pay` in the compiled form counts the rows that it is asked for."""
    compiler = ExpressionCompiler(COLUMNS)
    select = exp.select("COUNT(*)").from_("t").where(compiler.compile(parsed(text)))
    uses = [column for column in select.find_all(exp.Column) if column.name == "c1"]
    asked = [0] * len(uses)
    for number, use in enumerate(uses):
        use.replace(call("counted", use.copy(), exp.Literal.number(number)))

    def counted(values, numbers):
        asked[numbers[0].as_py()] += len(values)
        return values

    rows.create_function("counted", counted, ["DOUBLE", "INTEGER"], "DOUBLE", type="arrow")
    try:
        rows.execute(select.sql("duckdb"), compiler.parameters).fetchall()
    finally:
        rows.remove_function("counted")
    assert all(count and count % ROWS == 0 for count in asked), asked


@pytest.mark.parametrize("value", ["IF(id = 4711, 1, 0)", "1 / IF(id = 4711, 1, 0)"])
def test_a_choice_is_not_one_constant_for_the_batches_that_lack_a_person(rows, value):
    """All that follows would be worked out once for such a batch, and for every row of theirs."""
    compiler = ExpressionCompiler(COLUMNS)
    chosen = compiler.compile(parsed(f"{value} IS NULL").operands[0])
    select = exp.select(call("vector_type", chosen)).distinct().from_("t")
    [(kind,)] = rows.execute(select.sql("duckdb"), compiler.parameters).fetchall()
    assert kind != "CONSTANT_VECTOR"
