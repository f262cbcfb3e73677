"""A table whose answer, at a high epsilon, has closed intervals, open ones and null values."""

import pyarrow as pa

HIDDEN_SQL = (
    "SELECT team, AVG(pay) AS pay, AVG(debt) AS debt, SUM(bonus) AS bonus FROM {} GROUP BY team"
)

_TEAMS = [1, 2**53 + 1, None]


def upload_with_hidden_values(curator):
    """Some debts lie beyond the top rung, no row has a bonus, and the last team is empty."""
    table = {
        "team": _TEAMS[:2] * 2000,
        "pay": [10.5] * 4000,
        "debt": [1e12] * 3200 + [1e30] * 800,
        "bonus": pa.nulls(4000, pa.float64()),
    }
    columns = {"team": {"values": _TEAMS}, "pay": {"bounds": [0, 20]}}
    return curator.upload(table, policy={"columns": columns})
