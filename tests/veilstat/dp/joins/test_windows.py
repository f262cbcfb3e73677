"""Windows over the noisy results."""

import pytest

from tests.support.local_release import quick_meters
from tests.veilstat.dp.joins.proofs import noiseless
from veilstat.core.errors import InvalidRequest

MONTHS = "FROM visits WHERE seen BETWEEN DATE '2024-01-01' AND DATE '2024-05-31'"
BY_MONTH = "ORDER BY MONTH(seen)"
WINDOWS = [
    f"SUM(COUNT(*)) OVER ({BY_MONTH})",
    "100 * COUNT(*) / SUM(COUNT(*)) OVER ()",
    f"AVG(COUNT(*)) OVER ({BY_MONTH} DESC ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING)",
    f"COUNT(*) - LAG(COUNT(*)) OVER (PARTITION BY MONTH(seen) % 2 {BY_MONTH})",
    f"LEAD(MONTH(seen), 2) OVER ({BY_MONTH})",
    "RANK() OVER (ORDER BY COUNT(*) DESC)",
    "ROW_NUMBER() OVER (ORDER BY COUNT(*), MONTH(seen))",
    "COUNT(*) OVER (ORDER BY COUNT(*) RANGE UNBOUNDED PRECEDING)",
    f"MAX(COUNT(*)) OVER ({BY_MONTH} ROWS UNBOUNDED PRECEDING)",
    f"LAST_VALUE(COUNT(*)) OVER ({BY_MONTH} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
]


def statement(having=""):
    selected = ", ".join(f"{window} AS w{n}" for n, window in enumerate(WINDOWS))
    return f"SELECT MONTH(seen), {selected} {MONTHS} GROUP BY 1 {having} ORDER BY 1"


@pytest.mark.parametrize("having", ["", "HAVING MONTH(seen) <> 2"])
def test_windows_have_duckdbs_values_for_the_cost_of_one_count(warehouse, plain, having):
    design = warehouse.design(statement(having), max_rows_per_unit=4)
    rows = [list(row.values()) for row in warehouse.answer(design, noiseless()).rows]
    expected = plain["acct"].execute(statement(having)).fetchall()
    assert rows == [pytest.approx(list(row)) for row in expected]
    assert len(design.statistics) == 1


@pytest.mark.parametrize(
    "around",
    [
        "SELECT m, SUM(n) OVER (ORDER BY m) FROM ({}) AS months WHERE m > 1 ORDER BY m",
        "SELECT m, place FROM ({}) AS months WHERE place <= 2 ORDER BY m",
    ],
)
def test_a_select_around_the_answer_may_have_windows_or_filter_on_them(warehouse, plain, around):
    place = "RANK() OVER (ORDER BY COUNT(*) DESC) AS place"
    sql = around.format(
        f"SELECT MONTH(seen) AS m, COUNT(amount) AS n, {place} {MONTHS} GROUP BY 1 HAVING m <> 3"
    )
    answer = warehouse.answer(warehouse.design(sql, max_rows_per_unit=4), noiseless())
    assert [tuple(row.values()) for row in answer.rows] == plain["acct"].execute(sql).fetchall()


def test_their_intervals_cover_the_true_values(warehouse, plain):
    design = warehouse.design(statement(), max_rows_per_unit=4)
    expected = plain["acct"].execute(statement()).fetchall()
    for meter in quick_meters(3, epsilon=20):  # seeded
        for intervals, row in zip(warehouse.answer(design, meter).intervals, expected, strict=True):
            assert set(intervals) == {"w0", "w1", "w2", "w3", "w8", "w9"}
            for name, (low, high) in intervals.items():
                true = row[1 + int(name[1])]
                assert (low, high) == (None, None) if true is None else low <= true <= high < 99


@pytest.mark.parametrize(
    ("selected", "cause"),
    [
        ("SUM(RANK() OVER (ORDER BY day))", "only over the noisy results"),
        ("SUM(amount) OVER (), COUNT(*)", "in GROUP BY"),
        ("SUM(SUM(COUNT(*)) OVER ()) OVER ()", "in another one"),
        ("RANK() OVER (ORDER BY RANK() OVER (ORDER BY COUNT(*)))", "in another one"),
        ("SUM(COUNT(*)) OVER (ORDER BY 1 RANGE 2 PRECEDING)", "in ROWS"),
        ("MEDIAN(COUNT(*)) OVER ()", "A window takes"),
    ],
)
def test_other_windows_are_refused(warehouse, selected, cause):
    with pytest.raises(InvalidRequest, match=cause):
        warehouse.design(f"SELECT {selected} FROM visits")
