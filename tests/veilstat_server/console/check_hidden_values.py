"""What the noise hides is said in words in the console, and never drawn as a zero."""

from playwright.sync_api import expect

from tests.support.hidden_values import HIDDEN_SQL, upload_with_hidden_values


def test_null_values_and_open_ends_are_plain_in_the_table_chart_and_download(visit, curator):
    name, person = upload_with_hidden_values(curator), visit(curator)
    person.open(f"datasets/{name}/query")
    person.fill({"SQL": HIDDEN_SQL.format(name), "Epsilon (ε) to pay": 50})
    person.press("Pay and run")
    answer = person.card("Answer")
    _, first, _, empty = (answer.get_by_role("row").nth(row) for row in range(4))
    expect(first).to_contain_text(" to ")
    expect(first).to_contain_text(" or more")
    expect(empty.get_by_text("hidden by noise")).to_have_count(2)
    expect(answer.locator("figcaption")).to_have_text(["pay", "debt"])
    debts = answer.locator("figure").last
    expect(debts.locator(".bar")).to_have_count(2)
    expect(debts.locator(".error-bar.open-high")).to_have_count(2)
    expect(debts.locator(".track").last).to_have_text("hidden by noise")
    assert person.download("answer.csv").splitlines()[-1].endswith(",,,,")

    person.fill({"Epsilon (ε) to pay": 0.00001})
    person.press("Rehearse for free")
    expect(person.card("Rehearsal")).to_contain_text("hidden by noise")


def test_an_answer_names_the_stated_bounds_and_cap(visit, curator):
    rules = {"privacy_unit": "u", "max_rows_per_unit": 2, "columns": {"x": {"bounds": [0, 9]}}}
    name, person = curator.upload({"u": [1, 2], "x": [1, 2]}, policy=rules), visit(curator)
    person.open(f"datasets/{name}/query")
    person.fill({"SQL": f"SELECT SUM(x) AS total FROM {name}"})
    person.press("Pay and run")
    person.sees("For total, values are clamped to [0, 9].")
    person.sees("For total, a person counts at most 2 times.")
