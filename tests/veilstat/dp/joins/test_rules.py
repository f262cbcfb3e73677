"""What may be joined, what is refused and why, and which groups come free."""

import datetime

import pytest

from tests.support.local_release import meter_for
from tests.veilstat.dp.joins.proofs import check_against_duckdb, noiseless
from veilstat.core.errors import InvalidRequest

PER_ACCOUNT = "SELECT acct, COUNT(*) AS n FROM visits GROUP BY acct"
MIXES = "would mix different people's rows"

REFUSED = {
    "a second path": (
        "visits v JOIN accounts a ON v.helper = a.acct",
        "must include acct = a.acct",
    ),
    "no key": ("visits v JOIN accounts a ON v.day = a.tier", MIXES),
    "a product": ("visits v, accounts a", MIXES),
    "one branch of OR": ("visits v JOIN accounts a ON v.acct = a.acct OR tier = 1", "every branch"),
    "half a key": ("items i JOIN visits v ON i.acct = v.acct", "could multiply"),
    "two children": ("visits v JOIN logins l ON v.acct = l.acct", "could multiply"),
    "a self-join": ("visits v JOIN visits w ON v.acct = w.acct", "could multiply"),
    "a repeated public key": ("visits v JOIN shops s ON v.day = s.size", "could multiply"),
    "from a public table": ("shops s LEFT JOIN visits v ON v.shop = s.shop", "many rows of the"),
    "EXISTS from a public table": (
        "shops s WHERE EXISTS (SELECT * FROM visits v WHERE v.shop = s.shop)",
        "many rows of the",
    ),
    "IN from a public table": ("shops WHERE shop IN (SELECT shop FROM visits)", "many rows of the"),
    "an uncorrelated EXISTS": (
        "accounts WHERE EXISTS (SELECT * FROM logins WHERE secs = 1)",
        MIXES,
    ),
    "a correlation by a public key": (
        "visits v WHERE amount > (SELECT AVG(amount) FROM visits w WHERE w.shop = v.shop)",
        MIXES,
    ),
    "groups of people": ("(SELECT shop FROM visits GROUP BY shop) s", "would mix people"),
    "a total of people": ("(SELECT SUM(amount) AS total FROM visits) s", "are noisy answers"),
    "DISTINCT": ("(SELECT DISTINCT kind FROM visits) s", "would mix people"),
    "groups of nulls": (
        "(SELECT v.acct FROM accounts a LEFT JOIN visits v ON a.acct = v.acct GROUP BY v.acct) s",
        "would mix people",
    ),
    "LIMIT": ("(SELECT acct FROM visits LIMIT 5) s", "push out another's"),
    "a window": ("(SELECT RANK() OVER (ORDER BY day) AS r FROM visits) s", "(?i)window|OVER"),
    "UNION": ("(SELECT day FROM visits UNION SELECT secs FROM logins) s", "UNION ALL"),
    "public rows in a union": (
        "(SELECT day FROM visits UNION ALL SELECT 1 FROM shops) s",
        "branch",
    ),
    "a key that a union mixes": (
        "(SELECT acct FROM items UNION ALL SELECT helper FROM visits) s JOIN accounts USING (acct)",
        MIXES,
    ),
    "NOT IN on nulls": ("visits WHERE shop NOT IN (SELECT city FROM shops)", "NOT EXISTS"),
    "a right join": ("visits v RIGHT JOIN accounts a ON v.acct = a.acct", "RIGHT JOIN"),
    "the greatest of all": (
        "visits WHERE amount = (SELECT MAX(amount) FROM visits)",
        "MIN and MAX",
    ),
    "recursion": ("(WITH RECURSIVE r AS (SELECT acct FROM visits) SELECT * FROM r) s", "supported"),
    "a long text that ON leaves on one person's rows": (
        f"accounts a LEFT JOIN (SELECT acct, '{'x' * 201}' AS x FROM visits "
        "UNION ALL SELECT acct, NULL FROM logins) s ON a.acct = s.acct AND owner = 3 WHERE x > 'a'",
        "200 bytes",
    ),
    "an alias that hides an outer column": (
        "accounts a WHERE EXISTS (SELECT 2 AS tier FROM logins WHERE acct = a.acct AND tier = 1)",
        "both a result of the subquery and a column",
    ),
    "a search in chosen text": (
        "accounts a LEFT JOIN visits v ON a.acct = v.acct AND owner = 3 WHERE kind LIKE '%u%'",
        "time of a search",
    ),
    "a search in a unit's chosen text": (
        "(SELECT MIN(kind) AS k FROM visits WHERE day = 1 GROUP BY acct) s WHERE LOWER(k) = 'a'",
        "time of a search",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_says_why(warehouse, case):
    rows, cause = REFUSED[case]
    with pytest.raises(InvalidRequest, match=cause):
        warehouse.design(f"SELECT COUNT(*) FROM {rows}")


def test_only_what_belongs_to_one_unit_is_counted_with_distinct(warehouse):
    with pytest.raises(InvalidRequest, match="Different people may share"):
        warehouse.design("SELECT COUNT(DISTINCT helper) FROM visits")


def test_ctes_that_double_at_each_step_are_refused(warehouse):
    steps = (f"c{n + 1} AS (SELECT * FROM c{n} a, c{n} b WHERE a.x = b.x)" for n in range(40))
    sql = f"WITH c0 AS (SELECT shop AS x FROM shops), {', '.join(steps)} SELECT COUNT(*) FROM c40"
    with pytest.raises(InvalidRequest):
        warehouse.design(sql.replace("SELECT * ", "SELECT a.x "))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM accounts JOIN visits USING (acct) JOIN items USING (acct, day)",
        f"SELECT n > 1, COUNT(*) FROM accounts LEFT JOIN ({PER_ACCOUNT}) v USING (acct) GROUP BY 1",
        "SELECT COUNT(*) FROM visits WHERE shop IN (SELECT shop FROM shops WHERE size > 4)",
        "SELECT COUNT(*) FROM visits v, shops s WHERE v.shop = s.shop "
        "AND size > (SELECT AVG(size) FROM shops)",
        "SELECT COUNT(*) FROM (SELECT acct FROM items GROUP BY acct "
        "HAVING SUM(price) = ROUND(SUM(price), 1)) s",
        "SELECT COUNT(DISTINCT owner) FROM accounts a WHERE 1 < "
        "(SELECT COUNT(*) FROM logins l WHERE l.acct = a.acct)",
        'SELECT SUM(" unit") FROM (SELECT day AS " unit" FROM visits '
        "UNION ALL SELECT secs FROM logins) s",
        "SELECT COUNT(*) FROM visits WHERE seen < DATE '2024-01-31' + INTERVAL 1 MONTH "
        "AND SUBSTRING(kind FROM 2 FOR 1) IN ('u', 's') AND helper NOT LIKE '_%9'",
    ],
)
def test_a_statement_has_duckdbs_result(warehouse, plain, sql):
    assert check_against_duckdb(warehouse, plain, sql, "owner").rows


def test_a_public_columns_groups_are_those_that_its_own_filter_passes(warehouse):
    design = warehouse.design(
        "SELECT name, COUNT(*) FROM visits v, shops s, cities c "
        "WHERE v.shop = s.shop AND s.city = c.city AND size > 2 GROUP BY name"
    )
    assert [key.values for key in design.query.keys] == [("Bern", "Oslo")]  # nobody visits Bern


def test_a_range_of_dates_gives_its_groups(warehouse):
    design = warehouse.design(
        "SELECT DATE_TRUNC('month', seen) AS month, COUNT(*) FROM visits "
        "WHERE seen >= DATE '2023-11-15' AND seen < DATE '2024-02-01' GROUP BY 1"
    )
    months = [row["month"] for row in warehouse.answer(design, noiseless()).rows]
    assert months == [datetime.date(*month, 1) for month in [(2023, 11), (2023, 12), (2024, 1)]]


def test_a_noisy_constant_takes_a_share_and_is_stated(warehouse):
    sql = "SELECT COUNT(*) AS n FROM visits WHERE day > (SELECT AVG(secs) AS mean FROM logins)"
    meter = noiseless()
    answer = warehouse.answer(warehouse.design(sql), meter)
    assert meter.remaining == 0
    assert (answer.split[0].purpose, answer.split[0].share) == ("the subquery mean", 0.25)
    assert "The subquery mean was released first" in answer.notes[-1]


def test_subtotals_work_with_a_join_a_constant_and_a_window(warehouse, plain):
    sql = (
        "SELECT size, SUM(COUNT(*)) OVER (PARTITION BY GROUPING(size)) FROM visits JOIN shops "
        "USING (shop) WHERE day > (SELECT AVG(secs) FROM logins) AND size <> 4 "
        "GROUP BY ROLLUP (size) ORDER BY size"
    )
    answer = warehouse.answer(warehouse.design(sql, max_rows_per_unit=4), noiseless())
    assert [tuple(row.values()) for row in answer.rows] == plain["acct"].execute(sql).fetchall()


def test_a_null_constant_makes_the_answer_null(warehouse):
    sql = "SELECT COUNT(*) AS n FROM visits WHERE day > (SELECT COUNT(*) / 0 FROM logins)"
    answer = warehouse.answer(warehouse.design(sql), meter_for())
    assert (answer.rows, answer.intervals) == ([{"n": None}], [{"n": [None, None]}])


def test_too_many_free_groups_are_selected_instead(warehouse):
    sql = "SELECT seen, AVG(amount) FROM visits WHERE seen BETWEEN '{}' AND '2024-12-31' GROUP BY 1"
    assert not warehouse.design(sql.format("2024-01-01")).selects_keys
    assert warehouse.design(sql.format("2024-01-01"), select_groups=True).selects_keys
    assert warehouse.design(sql.format("2000-01-01")).selects_keys
