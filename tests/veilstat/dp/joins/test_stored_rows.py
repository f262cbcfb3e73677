"""The shortcuts by which joined rows are made and stored change none of them."""

from collections import Counter
from copy import copy

import pytest

from tests.veilstat.dp.joins.proofs import check_against_duckdb, rows_by_unit
from tests.veilstat.dp.joins.warehouse import RULES
from veilstat.engines import relations
from veilstat.privacy.plan.joins.along_links import table_stamped_by

AREA = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 1.5], [0, 1.5], [0, 0]]]}
CENSORED = {"accounts": ("tier", "credit"), "visits": ("day", "amount"), "items": ("day", "price")}
ITEMS = "items i JOIN visits v USING (acct, day)"
ACCOUNT = "accounts a ON v.acct = a.acct"


@pytest.mark.parametrize("censored", [None, *CENSORED])
@pytest.mark.parametrize(
    ("rows", "stamps"),
    [
        (f"{ITEMS} WHERE kind = 'buy' AND qty > 1", {"items"}),
        (f"{ITEMS} JOIN {ACCOUNT} WHERE tier = 1", {"items", "visits"}),
        (f"visits v JOIN shops s USING (shop) JOIN {ACCOUNT} WHERE size > 4", {"visits"}),
        (f"visits v LEFT JOIN {ACCOUNT} AND tier > 0", {"visits"}),
        (f"visits v LEFT JOIN {ACCOUNT} AND v.day = a.tier", set()),
        (f"accounts a JOIN (SELECT v.* FROM {ITEMS}) v USING (acct)", {"items"}),
    ],
)
def test_a_join_along_a_link_stamps_as_the_link_does(
    warehouse, monkeypatch, rows, stamps, censored
):
    if censored:
        latitude, longitude = CENSORED[censored]
        censor = {"latitude": latitude, "longitude": longitude, "area": AREA}
        warehouse = copy(warehouse)
        warehouse.rules = RULES | {censored: RULES[censored] | {"censor": censor}}
    design, stamped = warehouse.design(f"SELECT SUM(amount) FROM {rows}", "owner"), set()

    def noting(*arguments):
        if table := table_stamped_by(*arguments):
            stamped.add(table.table)
        return table

    def stored(rule):
        monkeypatch.setattr(relations, "table_stamped_by", rule)
        found = rows_by_unit(warehouse, design, design.joined.to_store(design.query))
        return {unit: Counter(own) for unit, own in found.items()}

    assert stored(noting) == stored(lambda *_: None) != {}
    assert stamped == stamps


@pytest.mark.parametrize(
    "rows",
    [
        "visits v JOIN shops s USING (shop) WHERE city IS NULL",
        "visits v LEFT JOIN shops s USING (shop) WHERE city IS NULL",
        "visits v LEFT JOIN shops s ON v.shop = s.shop AND size > 4 WHERE COALESCE(city, 1) = 1",
        "visits v WHERE NOT EXISTS (SELECT * FROM items WHERE acct = v.acct AND day = v.day)",
        "visits v JOIN shops s USING (shop) JOIN cities USING (city) WHERE name < 'P' OR day = 1",
    ],
)
def test_a_filter_is_stored_in_place_of_its_columns(warehouse, plain, rows):
    sql = f"SELECT COUNT(*) FROM {rows}"
    check_against_duckdb(warehouse, plain, sql)
    design = warehouse.design(sql)
    stored = design.joined.to_store(design.query)
    assert set(stored.policy.columns) == {stored.policy.unit, stored.mask}
