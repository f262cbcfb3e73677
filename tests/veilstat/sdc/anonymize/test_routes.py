import csv
import io
import json
from collections import Counter

import pytest

from veilstat_client import JobFailed, VeilstatError

KEYS = ["age", "sex", "job"]
K_ANONYMIZE = {"method": "k_anonymize", "columns": KEYS, "k": 5}


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


def k_of(content, keys):
    return min(Counter(tuple(row[key] for key in keys) for row in rows_of(content)).values())


@pytest.fixture(scope="module")
def dataset(curator, people):
    return curator.upload(people)


@pytest.fixture(scope="module")
def released(curator, dataset):
    return curator.anonymization.run(
        dataset, [K_ANONYMIZE], keep=["illness"], utility="full"
    ).wait()


@pytest.fixture(scope="module")
def searched(curator, dataset):
    return curator.anonymization.search(dataset, KEYS, target={"k": 4}, keep=["illness"]).wait()


def test_a_recipe_yields_a_file_and_a_report(released, dataset):
    assert sorted(released.files) == ["data.csv", "public-report.html", "report.html"]
    assert list(rows_of(released.read("data.csv"))[0]) == [*KEYS, "illness"]
    assert k_of(released.read("data.csv"), KEYS) == released.result["k"] == 5
    assert released.result["risk_before"]["k"] == 1
    report = released.read("report.html").decode()
    for expected in (
        "not differential privacy",
        f"{dataset}, version 1",
        "k_anonymize",
        "classifier",
    ):
        assert expected in report


def test_a_file_uploaded_again_has_the_k_of_its_report(curator, released, tmp_path):
    again = curator.upload(released.download("data.csv", tmp_path))
    reply = curator.http.post(
        f"/v1/datasets/{again}/risk",
        json={"quasi_identifiers": KEYS},
        headers={"Prefer": "wait=60"},
    )
    assert reply.json()["result"]["k"] == released.result["k"]


def test_a_recipe_that_misses_its_k_fails_and_yields_no_file(curator, dataset):
    job = curator.anonymization.run(
        dataset, [{"method": "generalize", "columns": KEYS}], target={"k": 50}
    )
    with pytest.raises(JobFailed, match="target states 50"):
        job.wait()
    assert curator.http.get(f"/v1/jobs/{job.id}/files/data.csv").status_code == 404


def test_k_counts_the_policys_privacy_unit(curator):
    visits = {"user": [1, 1, 1, 2, 2, 3, 4], "town": ["a", "a", "a", "b", "b", "c", "c"]}
    name = curator.upload(visits, policy={"privacy_unit": "user"})
    job = curator.anonymization.run(name, [{"method": "suppress", "columns": ["town"], "k": 2}])
    assert Counter(row["town"] for row in rows_of(job.read("data.csv"))) == {"*": 5, "c": 2}
    assert b"user" not in job.read("data.csv")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"steps": [K_ANONYMIZE | {"columns": ["agee"]}]}, "Did you mean 'age'"),
        ({"steps": [K_ANONYMIZE | {"l": 2}]}, "need sensitive columns"),
        ({"steps": [K_ANONYMIZE | {"hierarchies": {"Age": [["1", "*"]]}}]}, "not in columns"),
        ({"steps": [{"method": "microaggregate", "columns": ["job"], "k": 3}]}, "needs numbers"),
        ({"steps": [{"method": "remove", "columns": ["name"]}]}, "no column would be released"),
        ({"steps": [K_ANONYMIZE], "seed": 1}, "no such field"),
        ({"keep": ["age"]}, "either steps or"),
    ],
)
def test_a_bad_recipe_is_refused_before_a_job_starts(curator, dataset, body, cause):
    reply = curator.http.post(f"/v1/datasets/{dataset}/anonymize", json=body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("", {"steps": [K_ANONYMIZE]}),
        ("/search", {"quasi_identifiers": KEYS, "target": {"k": 2}}),
        ("/reverse", {"method": "encrypt", "values": ["123456"]}),
    ],
)
def test_only_the_owner_may_ask(service, curator, analyst, people, route, body):
    name = curator.upload(people.slice(0, 5), policy={})
    curator.http.put(f"/v1/datasets/{name}/budgets/{analyst.name}", json={"epsilon": 1})
    route = f"/v1/datasets/{name}/anonymize{route}"
    assert analyst.http.post(route, json=body).status_code == 403
    assert service.new_caller("curator").http.post(route, json=body).status_code == 404


def test_a_saved_recipe_runs_again_and_is_its_owners_alone(service, curator, dataset):
    curator.anonymization.save_recipe("public_use", [K_ANONYMIZE], keep=["illness"])
    job = curator.anonymization.run(dataset, recipe="public_use", keep=["income"])
    assert (job.result["k"], job.result["columns"]) == (5, [*KEYS, "income"])
    assert "public_use" in [recipe["name"] for recipe in curator.anonymization.recipes()]
    assert service.new_caller("curator").http.get("/v1/recipes/public_use").status_code == 404
    curator.anonymization.delete_recipe("public_use")
    with pytest.raises(VeilstatError, match="no recipe 'public_use'"):
        curator.anonymization.run(dataset, recipe="public_use")


def test_the_owner_reverses_encryption_and_tokens_and_no_key_is_shown(service, curator):
    secret = bytes.fromhex("2B7E151628AED2A6ABF7158809CF4F3C")
    created = curator.anonymization.create_key("nist", secret=secret)
    name = curator.upload({"card": ["0123456789"], "phone": ["+49 30 1234"]})
    steps = [
        {"method": "encrypt", "columns": ["card"], "key": "nist"},
        {"method": "tokenize", "columns": ["phone"]},
    ]
    job = curator.anonymization.run(name, steps)
    [row] = rows_of(job.read("data.csv"))
    assert row["card"] == "2433477484"
    assert curator.anonymization.decrypt(name, [row["card"], None], key="nist") == [
        "0123456789",
        None,
    ]
    assert curator.anonymization.detokenize(name, job.id, [row["phone"], "t0"]) == [
        "+49 30 1234",
        None,
    ]
    shown = json.dumps([created, curator.anonymization.keys(), job.state]) + service.log
    shown = shown.encode() + b"".join(map(job.read, job.files))
    assert secret not in shown
    assert secret.hex().encode() not in shown.lower()
    assert (service.data_dir / "state.sqlite").stat().st_mode & 0o077 == 0
    with pytest.raises(VeilstatError, match="already have a key"):
        curator.anonymization.create_key("nist")


def test_pseudonyms_are_stable_for_an_owner_and_differ_between_owners(service, curator):
    def pseudonym(owner):
        step = {"method": "pseudonymize", "columns": ["user"]}
        return owner.anonymization.run(owner.upload({"user": ["ann"]}), [step]).read("data.csv")

    assert pseudonym(curator) == pseudonym(curator) != pseudonym(service.new_caller("curator"))


def test_users_text_stays_text_in_the_file_and_the_report(curator):
    name = curator.upload({"<b>x</b>": ["=1+1", "=1+1", "<i>"]})
    job = curator.anonymization.run(
        name, [{"method": "shuffle", "columns": ["<b>x</b>"]}], utility="full"
    )
    assert b"'=1+1" in job.read("data.csv")
    assert b"<b>x" not in job.read("report.html")


def test_the_search_returns_the_front_and_the_best_that_meets_the_target(searched):
    result = searched.result
    candidates = result["candidates"]
    meeting = [one for one in candidates if one["k"] >= 4]
    assert [one for one in candidates if one["meets_target"]] == meeting
    safe = [one for one in meeting if one["tone"] == "good"]
    assert result["best"] == min(safe, key=lambda one: one["loss"])
    assert result["best"]["number"] in result["front"]
    for one in candidates:
        better = [c for c in candidates if c["risk"] < one["risk"] and c["loss"] < one["loss"]]
        rivals = safe if one in safe else meeting if one in meeting else candidates
        assert not (one["on_front"] and any(c in rivals for c in better))
        perturbs = any(word in one["description"] for word in ("noise", "pram", "swap", "micro"))
        assert (one["scored_by"] == "linkage") == perturbs
    assert (
        len(rows_of(searched.read("candidates.csv"))) == len(candidates) > len(result["front"]) > 2
    )
    assert b"Risk against loss" in searched.read("report.html")


def test_the_curator_may_pick_a_candidate_that_misses_the_target(curator, searched):
    weaker = next(one for one in searched.result["candidates"] if one["k"] == 2)
    assert k_of(curator.anonymization.pick(searched, weaker["number"]).read("data.csv"), KEYS) == 2


def test_the_search_says_when_nothing_meets_the_target(curator, dataset):
    grid = [{"method": "suppress", "k": [2, 3, 700]}]
    job = curator.anonymization.search(dataset, KEYS, target={"k": 30}, grid=grid)
    assert job.result["best"] is None
    assert job.result["closest"]["description"] == "suppress, k 3"
    assert "cannot be reached" in job.result["failed"][0]["reason"]
    with pytest.raises(LookupError, match="No candidate meets the target"):
        curator.anonymization.pick(job)


def test_a_grid_over_the_limit_is_refused(curator, dataset):
    grid = [{"method": "k_anonymize", "k": list(range(2, 30)), "max_dropped": [0, 0.1, 0.2, 0.3]}]
    with pytest.raises(VeilstatError, match="more than 100 candidates"):
        curator.anonymization.search(dataset, KEYS, target={"k": 2}, grid=grid)


def test_the_command_line_runs_a_saved_recipe_and_sets_private_files_apart(
    curator, dataset, tmp_path
):
    (tmp_path / "recipe.json").write_text(
        '{"steps": [{"method": "tokenize", "columns": ["name"]}]}'
    )
    curator.cli("anonymize", "recipes", "save", "tokens", "recipe.json", cwd=tmp_path)
    curator.cli("anonymize", "run", dataset, "tokens", "--keep", "age", "-o", "out", cwd=tmp_path)
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        "data.csv",
        "public-report.html",
        "report.html",
        "private",
    }
    assert list(rows_of((tmp_path / "out/data.csv").read_bytes())[0]) == ["name", "age"]


def test_the_command_line_goes_from_a_search_to_a_file(curator, dataset, tmp_path):
    rows = [f"{job};{'häufig, sehr' if job in 'abc' else 'selten'};*\r\n" for job in "abcdef"]
    (tmp_path / "job.csv").write_bytes("".join(rows).encode("utf-16"))
    (tmp_path / "grid.json").write_text(
        '[{"method": "k_anonymize", "k": [2, 5], "recoding": ["local"]}]'
    )
    options = "-q age,sex -q job -k 5 --hierarchies . --grid grid.json --pick best -o out"
    printed = curator.cli("anonymize", "search", dataset, *options.split(), cwd=tmp_path).stdout
    assert "meets the target with the least loss" in printed
    content = (tmp_path / "out/data.csv").read_bytes()
    assert k_of(content, KEYS) == 5
    assert {"häufig, sehr", "selten"} & {row["job"] for row in rows_of(content)}
