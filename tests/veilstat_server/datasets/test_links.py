"""Linked and public tables through a real server: one unit, one ledger, one erasure."""

from types import SimpleNamespace

import pytest

from tests.support.service import Service, unique_name
from tests.veilstat_server.backup.test_recovery import count, operate
from veilstat_client import BudgetExhausted, Conflict, InvalidRequest, NotFound

BUDGET = {"epsilon": 1000, "delta": 1e-3}
PEOPLE = {"person": ["ann-the-erased", "bob", "cy"], "age": [30, 40, 50]}
ORDERS = {"id": [1, 2, 3, 4, 5], "buyer": ["ann-the-erased"] * 2 + ["bob", "cy", "nobody"]}
LINES = {
    "order_id": [1, 2, 2, 3, 4, 5, 6],
    "note": ["anns-note"] * 3 + ["other"] * 4,
    "shop": [1, 1, 2, 1, 2, 1, 1],
}


def link(column, to, key):
    return {"columns": [column], "to": to, "keys": [key]}


def shop(owner, budget=BUDGET):
    people = owner.upload(PEOPLE, policy={"privacy_unit": "person", "budget": budget})
    orders, lines = owner.upload(ORDERS), owner.upload(LINES)
    owner.policies.set(orders, link=link("buyer", people, "person"))
    fit = owner.policies.set(
        lines, link=link("order_id", orders, "id"), columns={"shop": {"values": [1, 2]}}
    )
    return SimpleNamespace(people=people, orders=orders, lines=lines, fit=fit)


def add(owner, name, text, **options):
    file = owner.service.folder / f"{unique_name('more')}.csv"
    file.write_text(text)
    return owner.datasets.add_version(name, file, mode="append", **options)


def exactly(caller, sql):
    """The noise is below a half but for a chance of 1e-7."""
    return caller.query(sql, epsilon=100, max_rows_per_unit=3)


def spent(owner, name):
    return sum(entry["epsilon"] for entry in owner.budgets.ledger(name))


@pytest.fixture(scope="module")
def shared(curator):
    return shop(curator)


def test_rows_that_lead_to_nobody_are_left_out_and_the_owner_is_told(curator, shared):
    assert shared.fit["rows_without_unit"] == 2
    assert exactly(curator, f"SELECT COUNT(*) AS n FROM {shared.lines}").rows == [{"n": 5}]
    buyers = [{"function": "count_distinct", "column": "buyer", "as": "n"}]
    assert curator.query(dataset=shared.orders, aggregates=buyers, epsilon=100).rows == [{"n": 3}]


def test_k_is_never_counted_in_the_rows_of_a_linked_table(curator, shared):
    with pytest.raises(InvalidRequest, match="people cannot be counted"):
        curator.risk.assess(shared.lines, ["shop"])
    with pytest.raises(InvalidRequest, match="people cannot be counted"):
        curator.anonymization.run(
            shared.lines, [{"method": "remove", "columns": ["note"]}], keep=["shop"]
        )
    assert curator.risk.assess(shared.orders, ["id"]).wait().result["privacy_unit"] == "buyer"


def test_grants_and_charges_are_the_roots(service, curator):
    own, ana = shop(curator), service.new_caller("analyst")
    joined = f"SELECT COUNT(*) FROM {own.orders} JOIN {own.people} ON buyer = person"
    with pytest.raises(NotFound):
        ana.query(joined, epsilon=0.1)
    with pytest.raises(Conflict, match="shares the budgets"):
        curator.budgets.grant(own.orders, ana.name, epsilon=1)
    curator.budgets.grant(own.people, ana.name, epsilon=1)
    assert {each["name"] for each in ana.datasets.list()} == {own.people, own.orders, own.lines}

    count(ana, own.lines, 0.5)
    first = ana.query(joined, epsilon=0.25)
    assert ana.query(joined, epsilon=0.25).replayed
    add(curator, own.people, "person,age\ndi,60\n")
    assert ana.query(joined, epsilon=0.25).body["id"] != first.body["id"]
    with pytest.raises(BudgetExhausted):
        count(ana, own.people, 0.01)
    assert spent(curator, own.people) == spent(curator, own.lines) == 1

    curator.budgets.withdraw(own.people, ana.name)
    with pytest.raises(NotFound):
        ana.queries.get(first.body["id"])


def test_a_refused_join_is_free(curator, shared):
    stranger = curator.upload(PEOPLE, policy={"privacy_unit": "person"})
    before = spent(curator, shared.people)
    for other, on, cause in [
        (stranger, "buyer = person", "share no privacy unit"),
        (shared.people, "id = age", "would mix"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            curator.query(f"SELECT COUNT(*) FROM {shared.orders} JOIN {other} ON {on}", epsilon=1)
    assert (spent(curator, shared.people), spent(curator, stranger)) == (before, 0)


def test_a_key_stays_one_rows(curator, shared):
    with pytest.raises(Conflict, match="Keys in more than one row: 1"):
        add(curator, shared.orders, "id,buyer\n1,bob\n")
    assert len(curator.datasets.versions(shared.orders)) == 1
    with pytest.raises(Conflict, match="Keys in more than one row: 1"):
        curator.policies.set(curator.upload(PEOPLE), link=link("person", shared.orders, "buyer"))


def test_a_links_columns_are_never_widened(curator, shared):
    for name, text, column in [
        (shared.orders, "id,buyer\nx,bob\n", "id"),
        (shared.lines, "order_id,note,shop\nx,y,1\n", "order_id"),
    ]:
        with pytest.raises(Conflict, match="A link uses it"):
            add(curator, name, text, types={column: "text"})


def test_links_are_fixed_from_the_first_charge_even_after_deletion(curator):
    own = shop(curator)
    count(curator, own.people, 0.1)
    with pytest.raises(Conflict, match="Delete that one first"):
        curator.datasets.delete(own.orders)
    with pytest.raises(Conflict, match="must keep its privacy unit or link"):
        curator.policies.set(own.orders, privacy_unit="buyer", budget=BUDGET)
    curator.datasets.delete(own.lines)
    (file := curator.service.folder / f"{own.lines}.csv").write_text("order_id,shop\n1,1\n")
    curator.datasets.upload(own.lines, file)
    for policy in [
        {"privacy_unit": None, "budget": BUDGET},
        {"link": link("shop", own.orders, "id")},
    ]:
        with pytest.raises(Conflict, match="have fixed the link"):
            curator.policies.set(own.lines, **policy)
    with pytest.raises(Conflict, match="can never be public"):
        curator.policies.set(own.lines, public=True)


def test_a_table_that_has_spent_brings_its_spending_along(curator, analyst):
    people = curator.upload(PEOPLE, policy={"privacy_unit": "person"})
    by_buyer, by_row = (curator.upload(ORDERS, policy={"privacy_unit": u}) for u in ("buyer", None))
    curator.budgets.grant(people, analyst.name, epsilon=1)
    for name in (by_buyer, by_row):
        curator.budgets.grant(name, analyst.name, epsilon=5)
        count(analyst, name, 0.75)
    with pytest.raises(Conflict, match="has spent"):
        curator.policies.set(by_row, link=link("buyer", people, "person"))
    for _ in range(2):
        curator.policies.set(by_buyer, link=link("buyer", people, "person"))
    assert spent(curator, people) == 0.75
    with pytest.raises(BudgetExhausted):
        count(analyst, by_buyer, 0.5)
    assert count(analyst, by_buyer, 0.25).rows


def test_a_link_needs_one_owner_and_a_named_unit(service, curator, shared):
    other = service.new_caller("curator")
    with pytest.raises(NotFound):
        other.policies.set(other.upload(ORDERS), link=link("buyer", shared.people, "person"))
    by_row = curator.upload(PEOPLE, policy={})
    with pytest.raises(InvalidRequest, match="names its privacy unit"):
        curator.policies.set(curator.upload(ORDERS), link=link("buyer", by_row, "person"))


def test_a_public_table_is_open_to_those_with_a_budget_from_its_owner(service, curator, shared):
    shops, ana = (
        curator.upload({"id": [1, 2, 3], "town": list("abc")}),
        service.new_caller("analyst"),
    )
    curator.cli("policy", "set", shops, "--public")
    assert "make_public" in {event["action"] for event in curator.budgets.access_log(dataset=shops)}
    with pytest.raises(NotFound):
        list(ana.datasets.public_rows(shops))
    curator.budgets.grant(shared.people, ana.name, epsilon=200)
    assert [row["town"] for row in ana.datasets.public_rows(shops)] == list("abc")
    with pytest.raises(Conflict, match="not public"):
        list(ana.datasets.public_rows(shared.people))
    sql = f"SELECT town, COUNT(*) AS n FROM {shops} JOIN {shared.lines} ON id = shop GROUP BY 1"
    assert [row["n"] for row in exactly(ana, sql).rows] == [3, 2, 0]


def test_a_rehearsal_makes_up_rows_that_join(curator, shared):
    shops = curator.upload({"code": ["other", "more"], "town": ["a", "b"]})
    curator.policies.set(shops, public=True)
    before = spent(curator, shared.people)
    rehearsal = curator.rehearsal.query(
        f"SELECT town, COUNT(*) AS n FROM {shared.people} JOIN {shared.orders} ON person = buyer "
        f"JOIN {shared.lines} ON id = order_id JOIN {shops} ON code = note GROUP BY town",
        epsilon=100,
        max_rows_per_unit=30,
        made_up_rows=1000,
    )
    assert [300 < row["n"] < 700 for row in rehearsal.rows] == [True, True]
    assert spent(curator, shared.people) == before


def test_a_set_of_tables_counts_the_roots_units_and_is_charged_to_it(curator):
    own = shop(curator)
    job = curator.tables.release(own.lines, tables=[["shop"]], count="units", epsilon=100).wait()
    assert spent(curator, own.people) == 100
    reply = curator.http.get(f"/v1/jobs/{job.id}/files/table-0.csv")
    counts = [float(line.split(",")[1]) for line in reply.text.splitlines()[1:]]
    assert sum(counts) == 3  # of five rows and four orders


def test_an_analysts_job_is_open_while_it_holds_the_roots_budget(curator, analyst):
    own = shop(curator)
    curator.budgets.grant(own.people, analyst.name, epsilon=1)
    job = analyst.tables.release(own.lines, tables=[["shop"]], epsilon=1).wait()
    file = f"/v1/jobs/{job.id}/files/table-0.csv"
    assert analyst.http.get(file).status_code == 200
    curator.budgets.withdraw(own.people, analyst.name)
    assert analyst.http.get(file).status_code == 404


@pytest.mark.parametrize("check", ["tracks/quality", "synthesize/audit"])
def test_the_owners_checks_say_that_they_follow_no_link(curator, shared, check):
    reply = curator.http.post(f"/v1/datasets/{shared.lines}/{check}", json={"job": "0" * 32})
    assert "do not follow links" in reply.json()["detail"]


def test_erasure_finds_an_id_in_a_longer_key_that_leads_to_no_row(curator):
    people = curator.upload(PEOPLE, policy={"privacy_unit": "person"})
    visits = curator.upload({"guest": ["bob", "cy"], "day": [1, 1]})
    items = curator.upload({"day": [1, 2, 1], "who": ["bob", "bob", "cy"]})
    curator.policies.set(visits, link=link("guest", people, "person"))
    curator.policies.set(
        items, link={"columns": ["day", "who"], "to": visits, "keys": ["day", "guest"]}
    )
    assert curator.datasets.erase(people, "bob")["linked_rows_erased"] == {visits: 1, items: 2}


@pytest.mark.slow
def test_erasure_and_spending_reach_every_table_and_outlast_a_restore(tmp_path):
    backup, ledger, restored = tmp_path / "backup", tmp_path / "ledger", tmp_path / "restored"
    with Service(tmp_path / "old", job_workers=0) as old:
        own = shop(old.admin, {"epsilon": 201})
        add(old.admin, own.lines, "order_id,note,shop\n1,anns-note,2\n3,other,1\n")
        count(old.admin, own.lines, 0.25)
        assert operate("backup", backup, data_dir=old.data_dir).startswith("ok")
        erased = old.admin.datasets.erase(own.people, "ann-the-erased")
        assert erased["linked_rows_erased"] == {own.orders: 2, own.lines: 4}
        assert not old.files_holding("ann-the-erased") + old.files_holding("anns-note")
        assert exactly(old.admin, f"SELECT COUNT(*) AS n FROM {own.lines}").rows == [{"n": 3}]
    assert operate("export-ledger", ledger, data_dir=old.data_dir).startswith("ok")
    assert operate("restore", backup, data_dir=restored / "data").startswith("ok")

    with Service(restored, job_workers=0) as new:
        with pytest.raises(Conflict):
            count(new.admin, own.lines, 0.25)
        with pytest.raises(Conflict, match="Repeat the erasures"):
            new.admin.operations.supply_ledger(ledger)
        new.admin.datasets.erase(own.people, "ann-the-erased")
        assert not new.admin.operations.supply_ledger(ledger)["on_hold"]
        assert exactly(new.admin, f"SELECT COUNT(*) AS n FROM {own.orders}").rows == [{"n": 2}]
        with pytest.raises(BudgetExhausted):
            count(new.admin, own.lines, 1)
