"""Numbers are the decimals that their file shows, from the upload to the filter."""

import random
from decimal import Decimal

import pyarrow as pa
import pytest

CENTS = [Decimal(cents) / 100 for cents in range(2000)]
TRUTHS = {
    "price BETWEEN .06 - 0.01 AND .06 + 0.01": 3,
    "FLOOR(price * 100) = 1999": 1,
    "FLOOR(price * 100) = CEIL(100 * price)": 2000,
    "price + 1000000 - 1000000 = price": 2000,
    "price - 0.1 - 0.2 = 0": 1,
    "price / (price - 0.1 - 0.2) IS NULL": 1,
    "price * 1.1 IN (0.11, 1.21, 21.989)": 3,
    "ROUND(price * 0.5, 2) * 2 = price + 0.01": 1000,
    "WIDTH_BUCKET(price, 0.1, 0.4, 30) = price * 100 - 9": 32,
    "FLOOR(CAST(price AS DOUBLE) * 100) = 1998": 2,
}


@pytest.fixture(params=["parquet", "csv"])
def prices(curator, request, tmp_path):
    table = pa.table({"price": pa.array(CENTS, pa.decimal128(15, 2))})
    if request.param == "csv":
        table = tmp_path / "prices.csv"
        table.write_text("\n".join(map(str, ["price", *CENTS])))
    return curator.upload(table, policy={"columns": {"price": {"bounds": [0, 19.99]}}})


def test_arithmetic_on_decimals_is_exact(curator, prices):
    counts = {
        test: curator.query(f"SELECT COUNT(*) FROM {prices} WHERE {test}", epsilon=50).rows[0][
            "count"
        ]
        for test in TRUTHS
    }
    assert counts == TRUTHS


def test_bounds_that_follow_from_a_columns_hold_its_decimal_results(curator, prices):
    answer = curator.query(f"SELECT SUM(FLOOR(price * 100)) FROM {prices}", epsilon=1)
    assert [(used["low"], used["high"]) for used in answer.body["bounds"]] == [(0, 1999)]


def test_equal_sums_are_one_group(curator):
    name = curator.upload({"a": [0.1, 0.3] * 20, "b": [0.2, 0.0] * 20}, policy={})
    sql = f"SELECT a + b AS total, COUNT(*) FROM {name} GROUP BY 1"
    assert curator.query(sql, epsilon=100).rows == [{"total": 0.3, "count": 40}]


def test_numbers_of_any_size_and_with_all_their_digits_keep_their_identities(curator):
    draw = random.Random(1)
    a = [draw.uniform(1, 10) * 10.0**power for power in range(-300, 300)]
    b = [value * draw.random() for value in a]
    total = [first + second for first, second in zip(a, b, strict=True)]
    name = curator.upload({"a": a, "b": b, "total": total}, policy={})
    holds = "a * 1 = a AND a + b = total AND a * 0.5 > 0 AND a * 1.000001 > a"
    answer = curator.query(f"SELECT COUNT(*) FROM {name} WHERE {holds}", epsilon=100)
    assert answer.rows == [{"count": 600}]
