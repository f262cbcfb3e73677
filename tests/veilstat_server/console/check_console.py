"""Whole paths through the console. They need Chromium, so `.ci/console` runs them."""

import csv
import json
from collections import Counter

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.service import Service, unique_name
from tests.veilstat_server.console.browser import PHONE
from veilstat_server.cli.demo import tables

MARKUP = "<script>alert(1)</script>"
PICTURE = "<img src=x onerror=alert(1)>"
CENSUS = tables.census(2000, np.random.default_rng(0))
CENSUS_RULES = {"sex": {"values": tables.SEXES}, "age": {"bounds": [18, 90]}}


@pytest.fixture
def census(curator, analyst):
    name = curator.upload(CENSUS, policy={"columns": CENSUS_RULES | {"income": {"hidden": True}}})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    return name


def test_a_curator_goes_from_a_file_to_a_ledger(visit, service, analyst, tmp_path):
    curator, name = service.new_caller("curator"), unique_name("survey")
    file = tmp_path / f"{name.upper()}.csv"
    file.write_text("person;town;pay\n1;Köln;10,5\n1;Bonn;20,25\n2;Köln;900,5\n", encoding="utf-8")
    person = visit(curator)
    person.sees("Upload a file to begin.")
    person.field("File").set_input_files(file)
    person.press("Upload")
    expect(person.card(f"How {name} was read")).to_contain_text('Separator ";" · Decimal ","')

    person.follow("Set its policy")
    person.choose("Privacy unit", "person")
    person.fill({"Total epsilon (ε)": 3, "Groups of town": "Köln\n Bonn\n"})
    person.fill({"Lowest pay": 100, "Highest pay": 0})
    person.field("A group for missing town").check()
    person.press("Save the policy")
    person.is_told("Lowest pay", "low below high")
    person.fill({"Lowest pay": "0,5", "Highest pay": 100})
    person.press("Save the policy")
    person.is_told("Lowest pay", "no commas")
    person.fill({"Lowest pay": 0})
    with person.page.expect_event("dialog") as asked:
        person.page.once("dialog", lambda dialog: dialog.dismiss())
        person.click(person.page.get_by_role("link", name="Budgets"))
    assert "not saved" in asked.value.message
    person.press("Save the policy")
    person.sees("Outside the bounds of pay: 1 row.")
    policy = curator.policies.get(name)
    assert policy["privacy_unit"] == "person"
    assert policy["columns"]["town"]["values"] == ["Köln", "Bonn", None]

    person.follow("Grant a budget")
    person.fill({"Client's name": "nobody", "Epsilon (ε)": 2})
    person.press("Grant")
    person.is_told("Client's name", "nobody")
    person.fill({"Client's name": analyst.name})
    person.press("Grant")
    expect(person.card("Clients")).to_contain_text(analyst.name)
    sql = f"SELECT COUNT(*) FROM {name}"
    analyst.query(sql, epsilon=0.5)
    person.page.reload()
    expect(person.card("Ledger")).to_contain_text(sql)
    expect(person.card("Total")).to_contain_text("2.5 left of ε 3")


def test_a_curator_adds_a_version_erases_a_person_and_deletes_a_version(visit, curator, tmp_path):
    big = 2**53 + 1  # as a JavaScript number, it would be its neighbour
    name = curator.upload({"person": [big - 1, big, big]}, policy={"privacy_unit": "person"})
    file = tmp_path / "more.csv"
    file.write_text(f"person\n{big}\n7\n")
    person = visit(curator)
    person.open(f"datasets/{name}/versions")
    person.field("File").set_input_files(file)

    def lose_the_reply(route):
        more = {"file": ("more.csv", file.read_bytes())}
        headers = {h: route.request.headers[h] for h in ("authorization", "idempotency-key")}
        httpx.post(
            route.request.url, data={"mode": "append"}, files=more, headers=headers
        ).raise_for_status()
        route.abort()

    person.page.route("**/versions", lose_the_reply, times=1)
    person.press("Upload")
    person.sees("cannot be reached")
    person.press("Upload")
    person.sees("5 rows · 1 column · version 2")

    person.fill({"Ids to erase": "seven"})
    person.confirm_with("Erase")
    person.is_told("Ids to erase", "person")
    person.fill({"Ids to erase": 8})
    person.confirm_with("Erase")
    person.sees("Nothing was erased.")
    person.fill({"Ids to erase": f"{big}\n9"})
    person.confirm_with("Erase")
    person.sees("1 id matched nobody: 9.")
    person.sees("Erased from 2 versions, with 3 rows of the latest.")

    held = []
    person.page.route("**/erasures", lambda route: held.append(route), times=1)
    person.fill({"Ids to erase": 8})
    person.confirm_with("Erase")
    person.page.get_by_role("link", name="Datasets", exact=True).click()
    person.fill({"Name": "half_typed"})
    held[0].continue_()
    expect(person.card(f"From {name}")).to_contain_text("Nothing was erased.")
    expect(person.field("Name")).to_have_value("half_typed")

    person.open(f"datasets/{name}/versions")
    person.confirm_with("Delete")
    expect(person.card("Versions").get_by_role("row")).to_have_count(2)
    assert [(v["version"], v["rows"]) for v in curator.datasets.versions(name)] == [(2, 2)]


def test_a_curator_states_a_type_that_one_row_had_decided(visit, curator, tmp_path):
    file = tmp_path / "ages.csv"
    file.write_text("id,age\n" + "".join(f"{n},{n}\n" for n in range(100)) + "100,0.5\n")
    name = curator.upload(file)
    person = visit(curator)

    def save_policy():
        person.open(f"datasets/{name}/policy")
        person.choose("Privacy unit", "id")
        person.fill({"Total epsilon (ε)": 1})
        person.press("Save the policy")

    save_policy()
    person.sees("only because of row 101 of the data")
    person.agree_next()
    person.open(f"datasets/{name}/versions")
    person.field("File").set_input_files(file)
    person.choose("Its rows", "Replace the present ones")
    person.page.get_by_text("How to read it").click()
    person.fill({"Types of columns": "age = number", "Codes that mean missing": "age=99"})
    person.press("Upload")
    person.sees("emptied 1 cell of 'age'.")
    save_policy()
    person.sees("The policy is saved.")


def test_saving_a_policy_keeps_what_the_form_cannot_spell(visit, curator):
    table = {"code": [2**53 + 1], "label": ["a "], "lat": [1.0], "lon": [1.0]}
    area = {"type": "Polygon", "coordinates": [[[0, 0], [2, 0], [2, 2], [0, 0]]]}
    rules = {
        "columns": {"code": {"values": [2**53 + 1]}, "label": {"values": [None, "a ", "", "b\nc"]}},
        "censor": {"latitude": "lat", "longitude": "lon", "area": area},
    }
    name = curator.upload(table, policy=rules)
    before = curator.policies.get(name)
    person = visit(curator)
    person.open(f"datasets/{name}/policy")
    person.press("Save the policy")
    person.sees("The policy is saved.")
    assert curator.policies.get(name) == before


def test_linked_and_public_tables_keep_their_standing(visit, curator, analyst):
    total = {"epsilon": 3, "delta": 1e-6, "accounting": "zcdp"}
    root = curator.upload({"id": [1, 2]}, policy={"privacy_unit": "id", "budget": total})
    orders, towns = curator.upload({"buyer": [1, 1, 2]}), curator.upload({"town": ["Bonn"]})
    curator.policies.set(orders, link={"columns": ["buyer"], "to": root, "keys": ["id"]})
    curator.policies.set(towns, public=True)
    curator.budgets.grant(root, analyst.name, epsilon=3, delta=1e-6)
    person = visit(curator)
    for name, standing in [(orders, f"linked to {root}"), (towns, "· public")]:
        before = curator.policies.get(name)
        person.open(f"datasets/{name}/policy")
        person.sees(standing)
        person.press("Save the policy")
        person.sees("The policy is saved.")
        assert curator.policies.get(name) == before

    person = visit(analyst)
    person.open(f"datasets/{towns}")
    expect(person.card("The first rows")).to_contain_text("Bonn")
    person.open(f"datasets/{orders}/query")
    person.fill({"SQL": f"SELECT COUNT(*) FROM {root}", "Epsilon (ε) to pay": 0.3})
    person.sees(f"This reads {root}, not {orders}")
    person.settle()
    price = person.page.locator(".preview strong").inner_text()
    person.press("Pay and run")
    person.sees("Free: you have paid for this answer.")
    assert price.startswith(f"ε {analyst.budgets.get(root)['epsilon_spent']:.4g} ")


def test_a_curator_scores_risk_anonymises_and_synthesises(visit, curator, census):
    keys = ["age", "sex", "region"]
    person = visit(curator)
    person.open(f"datasets/{census}/risk")
    person.tick("Quasi-identifiers", *keys)
    person.press("Score the risk")
    sizes = Counter(tuple(row.values()) for row in CENSUS.select(keys).to_pylist())
    person.sees(f"{list(sizes.values()).count(1)} of 2,000 people")
    person.press("Open the report")
    report = person.page.frame_locator("dialog iframe")
    expect(report.get_by_role("heading", level=1)).to_contain_text("risk")
    assert report.locator("body").evaluate("() => window.origin") == "null"
    report.locator("body").press("Escape")
    expect(person.page.locator("dialog")).to_have_count(0)

    person.follow("Anonymise")
    person.tick("Quasi-identifiers", *keys)
    person.press("Compare recipes")
    expect(person.page.locator(".point.good").first).to_be_visible()
    recipes = person.page.get_by_role("row").filter(has_text="meets the target")
    person.choose("Format of the file", "SPSS and CSV")
    person.click(recipes.first.get_by_role("button"))
    released = csv.DictReader(person.download("data.csv").splitlines())
    assert min(Counter(tuple(row[key] for key in keys) for row in released).values()) >= 5
    [record] = curator.records.list(dataset=census)
    assert "data.sav" in [file["name"] for file in record["files"]]
    for title in ("Anonymised file", "Files made"):
        expect(person.card(title).locator(".note.good")).to_have_text(record["verdict"])
    assert json.loads(person.download("record.json"))["recipe"]["formats"] == ["spss"]

    person.follow("Synthesise")
    person.tick("Columns", "age", "sex")
    person.fill({"Rows": 300})
    person.sees("A new release costs ε 1")
    person.page.keyboard.press("Enter")
    person.settle()
    assert curator.budgets.list(census)["total"]["epsilon_spent"] == 0
    person.press("Synthesise")
    assert len(person.download("data.csv").splitlines()) == 301
    person.choose("Method", "Logistic regression")
    person.press("Synthesise")
    expect(person.card("Synthetic data")).to_contain_text("no formal guarantee")
    assert curator.budgets.list(census)["total"]["epsilon_spent"] == 1

    curator.tables.release(census, tables=[["sex"]], epsilon=1).wait()
    person.follow("Jobs")
    person.follow("Set of tables")
    person.sees("charged for the whole set")


def test_a_curator_watches_a_collection(visit, curator):
    name, person = unique_name("poll"), visit(curator)
    person.follow("Collections")
    person.fill({"Name": name, "Values": f"yes\n{PICTURE}"})
    person.press("Create")
    person.sees("shown this once")
    person.follow(name)
    person.sees("No reports yet.")
    curator.collections.add_reports(name, {"values": [0] * 500 + [1] * 500})
    estimates = person.card("Estimates from 1,000 reports")
    expect(estimates.get_by_role("row").filter(has_text=PICTURE)).to_contain_text("50%")

    person.click(person.page.get_by_text("Replace the report key"))
    person.press("Make a new key")
    person.sees("This is the new report key")
    assert curator.collections.get(name)["old_keys_expire_at"]
    person.confirm_with("Delete")
    expect(person.card("New collection")).to_be_visible()
    assert name not in [collection["name"] for collection in curator.collections.list()]


def test_a_curator_asks_for_numbers_sets_and_pairs(visit, curator):
    questions = {"First question": "os", "First question's answers": "a\nb"}
    questions |= {"Second question": "plan", "Second question's answers": "x\ny"}
    forms = {
        "Several of a known list": {"Values": "a\nb\nc", "Most items": "2"},
        "Two questions": questions,
        "A number": {"Lowest": "0", "Highest": "600"},
    }
    person, names = visit(curator), [unique_name("poll") for _ in forms]
    person.follow("Collections")
    for name, (kind, fields) in zip(names, forms.items(), strict=True):
        person.choose("Answers", kind)
        person.fill({"Name": name} | fields)
        person.press("Create")
        person.sees(f"report key of {name}")
    items, pairs, numbers = map(curator.collections.get, names)
    assert (items["most_items"], numbers["bounds"]) == (2, [0, 600])
    assert [(q["name"], *q["values"]) for q in pairs["questions"]] == [
        ("os", "a", "b"),
        ("plan", "x", "y"),
    ]

    curator.collections.add_reports(numbers["name"], {"values": list(range(500))})
    person.follow(numbers["name"])
    person.fill({"False reports to allow for": "500"})
    person.press("Estimate")
    person.sees("With 500 false reports")
    expect(person.page.get_by_role("row").filter(has_text="Mean")).to_contain_text("0 to 600")


def test_an_analyst_prices_rehearses_and_pays_by_keyboard(visit, analyst, census):
    person = visit(analyst)
    keyboard = person.page.keyboard

    def use(target):
        person.tab_to(target)
        keyboard.press("Enter")

    def write(label, text):
        person.tab_to(person.field(label))
        keyboard.press("ControlOrMeta+A")
        keyboard.insert_text(text)

    use(person.page.get_by_role("link", name=census))
    expect(person.card("Columns")).to_contain_text("18 to 90")
    expect(person.page.locator("main")).not_to_contain_text("income")
    write("SQL", f"SELECT AVG(agee) FROM {census}")
    use(person.button("Pay and run"))
    person.is_told("SQL", "Did you mean 'age'?")

    write("SQL", f"SELECT sex, COUNT(*) AS people FROM {census} GROUP BY sex")
    write("Epsilon (ε) to pay", "0.6")
    person.sees("Costs ε 0.6, and leaves ε 0.4.")
    person.sees("people ±5")
    use(person.button("Rehearse for free"))
    person.sees("This ran on 10,000 made-up rows.")
    assert analyst.budgets.get(census)["epsilon_spent"] == 0

    use(person.button("Pay and run"))
    person.sees("40% of your budget remains.")
    person.sees("Free: you have paid for this answer.")
    [past] = analyst.queries.history(census)
    women = f"{analyst.queries.get(past['id']).rows[0]['people']:,}"
    expect(person.card("Answer").get_by_role("row").nth(1)).to_contain_text(f"Female{women}")
    expect(person.card("Answer").locator(".error-bar")).to_have_count(2)
    assert person.download("answer.csv").startswith("sex,people,people_low,people_high")

    write("Epsilon (ε) to pay", "0.5")
    person.sees("more than you have left")
    use(person.button("Pay and run"))
    expect(person.page.locator(".failure")).to_contain_text("budget")
    use(person.button("Show"))
    person.sees("A stored answer, so free.")
    person.follow("Jobs")
    person.page.go_back()
    expect(person.field("Epsilon (ε) to pay")).to_have_value("0.5")


def test_every_tab_fits_a_phone_and_shows_markup_as_text(visit, curator, analyst):
    table = {MARKUP: [PICTURE, "b"] * 20, "constructor": [1.5] * 40, "x" * 60: list(range(40))}
    name = curator.upload(table, policy={"columns": {MARKUP: {"values": [PICTURE, "b"]}}})
    curator.budgets.grant(name, analyst.name, epsilon=1)
    curator.risk.assess(name, [MARKUP]).wait()
    for caller in (analyst, curator):
        person = visit(caller, PHONE)
        person.open(f"datasets/{name}/query")
        person.press("Pay and run")
        expect(person.card("Answer").get_by_role("table")).to_contain_text(PICTURE)
        tabs = person.field("Dataset").get_by_role("link").all_inner_texts()
        for tab in [*reversed(tabs), "Jobs", "Datasets"]:
            person.follow(tab)
            assert person.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
            assert person.page.locator("main :is(script, img)").count() == 0
            if tab not in ("Budgets", "Heat map", "Tracks", "Versions", "Jobs", "Datasets"):
                person.sees(MARKUP)


def test_a_waiting_job_can_be_cancelled(visit, tmp_path):
    with Service(tmp_path, job_workers=0) as idle:
        name, person = idle.admin.upload(CENSUS), visit(idle.admin)
        person.open(f"datasets/{name}/risk")
        person.tick("Quasi-identifiers", "age")
        person.press("Score the risk")
        person.sees("Waiting for a worker")
        person.press("Cancel")
        expect(person.field("Progress")).to_have_count(0)
        person.follow("Jobs")
        person.sees("cancelled")


def test_the_admin_sees_a_hold_until_it_is_lifted(visit, tmp_path):
    with Service(tmp_path, job_workers=0) as restored:
        name = restored.admin.upload(CENSUS, policy={})
        restored.kill()
        restored.admin.cli("hold", "place", "--data-dir", restored.data_dir)
        restored.start()
        person = visit(restored.admin)
        person.sees(f"Spending has yet to be stated for {name}.")
        person.open(f"datasets/{name}/query")
        person.press("Pay and run")
        expect(person.page.locator(".failure")).to_contain_text("hold")
        restored.admin.operations.state_spending(name, epsilon=1, delta=0)
        restored.admin.operations.lift_hold()
        person.follow("Datasets")
        expect(person.page.locator("main")).not_to_contain_text("on hold")


def test_the_admin_issues_and_revokes_a_key(visit, service):
    name, admin = unique_name("auditor"), visit(service.admin)
    admin.follow("Clients")
    admin.fill({"Name": name})
    admin.choose("Role", "Auditor: reads ledgers")
    admin.press("Create")
    auditor = visit(service.caller(name, admin.page.locator(".secret").inner_text()))
    auditor.follow("Access log")
    auditor.sees(f"{name} (auditor)")

    admin.agree_next()
    row = admin.page.get_by_role("row").filter(has_text=name)
    admin.click(row.get_by_text("Revoke"))
    expect(row).to_contain_text("revoked")
    auditor.follow("Datasets")
    auditor.sees("That key is no longer valid.")
    auditor.fill({"Your key": "wrong"})
    auditor.press("Sign in")
    auditor.is_told("Your key", "does not know this key")


def test_a_link_signs_in_and_its_key_leaves_the_address(visit, curator, analyst):
    person = visit(curator)
    person.page.goto(f"{person.url}/#key={analyst.key}")
    person.sees(analyst.name)
    assert analyst.key not in person.page.url


def test_a_form_that_was_open_during_another_edit_is_not_saved(visit, curator, analyst):
    name = curator.upload({"age": [30], "pay": [1]}, policy={})
    person = visit(curator)
    person.open(f"datasets/{name}/policy")
    for epsilon in (7, 8):  # its own save does not make a form stale
        person.fill({"Total epsilon (ε)": epsilon})
        person.press("Save the policy")
        person.sees("The policy is saved.")
    hidden = {"pay": {"hidden": True}}
    curator.policies.set(name, privacy_unit=None, budget={"epsilon": 8}, columns=hidden)
    person.press("Save the policy")
    person.sees("The policy has changed since you read it")
    assert curator.policies.get(name)["columns"]["pay"]["hidden"]

    curator.budgets.grant(name, analyst.name, epsilon=1, delta=1e-6)
    person.agree_next()
    person.open(f"datasets/{name}/budgets")
    person.fill({"Client's name": analyst.name, "Epsilon (ε)": 2})
    person.press("Grant")
    person.settle()
    assert [analyst.budgets.get(name)[limit] for limit in ("epsilon", "delta")] == [2, 1e-6]
    curator.budgets.withdraw(name, analyst.name)
    person.fill({"Client's name": analyst.name, "Epsilon (ε)": 3})
    person.press("Grant")
    person.is_told("Client's name", "has changed")
    assert not curator.budgets.list(name)["budgets"]


def test_the_admin_hands_on_a_deleted_datasets_name(visit, service, curator):
    heir = service.new_caller("curator")
    curator.datasets.delete(name := curator.upload({"x": [1]}, policy={}))
    person = visit(service.admin)
    person.open(f"datasets/{name}/budgets")
    person.sees("This dataset has been deleted.")
    expect(person.card("Ledger")).to_contain_text(curator.name)
    person.follow("Datasets")
    person.choose("Reserved name", name)
    person.fill({"New owner": heir.name})
    person.confirm_with("Hand on")
    expect(person.page.get_by_role("row").filter(has_text=name)).to_contain_text(heir.name)


def test_a_curator_corrects_roles_and_a_search_uses_them(visit, curator):
    name, person = curator.upload(CENSUS.select(["age", "sex", "region"])), visit(curator)
    person.open(f"datasets/{name}/roles")
    person.choose("Role of age", "Other")
    person.press("Confirm the roles")
    person.sees("The roles are saved.")
    person.follow("Anonymise")
    person.press("Compare recipes")
    person.sees("The file will hold: sex, region")
    person.sees("Left out: age")
    curator.datasets.add_version(name, CENSUS.select(["age", "sex", "region"]), mode="replace")
    person.click(person.page.get_by_role("button", name="Make the file").first)
    person.sees("The rows have changed since version 1.")
