"""Ways in which a file could give away what its recipe was meant to hide."""

import numpy as np
import pytest

from veilstat.core.errors import InvalidRequest
from veilstat_client import JobFailed, VeilstatError

TOWNS = np.repeat(["Aach", "Bonn", "Celle", "Essen"], [3, 5, 7, 200])
SAMPLE = {"method": "sample", "fraction": 0.5, "within": ["town"]}


def step(method, *columns, **options):
    return {"method": method, "columns": columns} | options


@pytest.mark.parametrize("hiding", [step("suppress", "town", k=5), step("remove", "town")])
def test_an_added_weight_says_nothing_of_the_stratum(run, hiding):
    assert set(run({"town": TOWNS}, SAMPLE, hiding).numbers("sampling_weight")) == {2}


def test_design_weights_do_not_split_a_class_and_keep_its_total(run):
    weights = np.repeat([11.0, 13, 17, 19], [3, 5, 7, 200])
    done = run({"town": TOWNS, "w": weights}, SAMPLE, step("suppress", "town", k=5), weight="w")
    assert done.k("town", "w") >= 5
    for rows in done.classes("town").values():
        total = 2 * weights[[int(row["id"]) for row in rows]].sum()
        assert sum(float(row["w"]) for row in rows) == pytest.approx(total)


@pytest.fixture(scope="module")
def towns(curator):
    return curator.upload({"town": TOWNS.tolist()})


@pytest.mark.parametrize(
    ("later", "options", "ending"),
    [
        ([], {"quasi_identifiers": ["town", "sampling_weight"]}, ",2.0"),
        ([step("round", "sampling_weight", base=3)], {"utility": "full"}, ",3"),
        ([step("suppress", "town", "sampling_weight", k=5)], {}, ",2.0"),
        ([step("remove", "sampling_weight")], {}, tuple(TOWNS)),
    ],
)
def test_a_recipe_can_name_a_column_that_it_adds(curator, towns, later, options, ending):
    job = curator.anonymization.run(towns, [SAMPLE, *later], **options).wait()
    _, *rows = job.read("data.csv").decode().replace('"', "").splitlines()
    assert len(rows) > 100
    assert all(row.endswith(ending) for row in rows)


def test_a_column_cannot_be_used_before_it_is_added(curator, towns):
    with pytest.raises(VeilstatError, match="sampling_weight"):
        curator.anonymization.run(towns, [step("round", "sampling_weight", base=1), SAMPLE])


@pytest.mark.parametrize(
    "randomise",
    [step("pram", "job", invariant=True), step("randomized_response", "job", epsilon=2)],
)
def test_hidden_values_are_only_in_private_files(run, randomise):
    jobs = ["clerk"] * 50 + ["nurse"] * 40 + ["bishop"]
    done = run({"job": jobs}, randomise, step("pseudonymize", "job"))
    naming = [file.name for file in done.folder.iterdir() if "bishop" in file.read_text()]
    assert naming == ["private-transitions.csv"]


@pytest.mark.parametrize(("value", "cause"), [("Ann", "too short"), ("Müller", "alphabet")])
def test_a_failed_encryption_names_the_column_and_not_the_cell(curator, value, cause):
    dataset = curator.upload({"surname": [value] * 2})
    with pytest.raises(JobFailed, match=f"'surname'.*{cause}") as failure:
        curator.anonymization.run(dataset, [step("encrypt", "surname")]).wait()
    assert value not in str(failure.value)


@pytest.mark.parametrize("kind", ["distinct", "entropy"])
@pytest.mark.parametrize(
    ("people", "illnesses"),
    [
        ([1, 2, 3, 3, 3], ["hiv", "hiv", "hiv", "flu", "cold"]),
        ([1, 1, 2, 2, 3, 3], ["hiv", "flu", "hiv", "cold", "hiv", "gout"]),
        ([1, 1, 2, 2, 3, 3], ["hiv", "flu"] * 3),
        ([1, 2, 3], ["hiv", "hiv", None]),
        ([1, 2, 3], ["hiv", "*", ""]),
        ([1, 1, 2, 2, 3], ["hiv", None, "hiv", None, None]),
        ([1, 2, 3], [None] * 3),
    ],
)
def test_a_class_with_one_value_in_common_is_not_diverse(run, people, illnesses, kind):
    table = {
        "person": [*people, 4, 5, 6],
        "zip": ["a"] * len(people) + ["b"] * 3,
        "illness": [*illnesses, "mumps", "pox", "rash"],
    }
    diversity, options = {"l": 2, "l_kind": kind}, {"unit": "person", "sensitive": ["illness"]}
    reach_k = step("suppress", "zip", k=3, sensitive=["illness"])
    assert set(run(table, reach_k | diversity, **options).column("zip")) == {"*"}
    with pytest.raises(InvalidRequest, match="has l = 1 "):
        run(table, reach_k, target=diversity, **options)


@pytest.mark.parametrize("seed", range(12))
def test_no_released_class_has_a_value_that_all_its_people_share(run, seed):
    rng = np.random.default_rng(seed)
    person = rng.integers(60, size=120)
    table = {
        "person": person,
        "zip": person % 15 if seed % 2 else rng.integers(15, size=120),
        "illness": rng.choice([*"abcd", "*"], 120, p=[0.5, 0.15, 0.1, 0.1, 0.15]),
    }
    options = {"l": 2 + seed % 3 // 2, "recoding": "global" if seed > 7 else "local"}
    reach_l = step("k_anonymize", "zip", k=2, sensitive=["illness"], **options)
    for rows in run(table, reach_l, unit="person", keep=["person"]).classes("zip").values():
        known = [row for row in rows if row["illness"] != "*"]
        values = [
            {row["illness"] for row in known if row["person"] == one["person"]} for one in known
        ]
        assert not set.intersection(*values)


BITS = dict(zip("abcdefghjklm", np.random.default_rng(0).integers(2, size=(12, 300)), strict=True))
FLIP = {"0": {"1": 1}, "1": {"0": 1}}


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize(
    "steps",
    [
        [step("pram", *BITS, retention=0.02)],
        [step("pram", *BITS, matrices=dict.fromkeys(BITS, FLIP))],
        [step("pram", *BITS, retention=0.01), step("pram", *BITS, retention=0.99)],
        [step("pram", *BITS, retention=0.02), {"method": "sample", "fraction": 0.8}],
    ],
)
def test_linkage_inverts_a_randomisation_that_can_be_inverted(run, steps, kind):
    table = {name: bits.astype(kind) for name, bits in BITS.items()}
    assert run(table, *steps).result.risk > 0.6


def test_linkage_finds_nobody_where_randomisation_leaves_nothing(run):
    assert run(BITS, step("pram", *BITS, retention=0.5)).result.risk < 0.05


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rows_of_outlier", [1, 4])
@pytest.mark.parametrize("replacement", ["threshold", "mean"])
@pytest.mark.parametrize("by_share", [False, True])
def test_tail_coding_hides_a_lone_outlier(run, sign, rows_of_outlier, replacement, by_share):
    table = {
        "person": [*range(80), *[80] * rows_of_outlier],
        "x": sign * np.array([100, 200, 300, 400] * 20 + [7654321] * rows_of_outlier),
    }
    side = "top" if sign > 0 else "bottom"
    limit = {f"{side}_share": 0.01} if by_share else {side: sign * 1000}
    done = run(table, step("top_bottom_code", "x", replacement=replacement, **limit), unit="person")
    assert np.abs(done.numbers("x")).max() == (400 if by_share else 1000)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"level": 1}, ["1234****", "9*******", "SW1A 1A*", "*"]),
        ({"level": 2}, ["123*****", "*", "SW1A 1**", "*"]),
        (
            {"hierarchies": {"zip": {"kind": "codes", "lengths": [3]}}},
            ["123*****", "9*******", "SW1*****", "*"],
        ),
    ],
)
def test_short_codes_are_masked_too(run, options, labels):
    table = {"zip": ["12345", "99", "SW1A 1AA", None]}
    assert run(table, step("generalize", "zip", **options)).column("zip") == labels
