"""What a file claims must hold against someone who pools the rows that share a released id."""

import numpy as np
import pandas as pd
import pytest

import veilstat

HOME, OWN = ["region", "roof", "water"], ["sex", "age"]


def survey(seed=0, households=120):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, households)
    sizes[0] = 9
    home = np.repeat(np.arange(households), sizes)
    return pd.DataFrame(
        {
            "hid": home,
            "region": rng.choice(["north", "south"], households)[home],
            "roof": rng.choice([1, 2, 3], households, p=[0.7, 0.2, 0.1])[home],
            "water": rng.choice([1, 2, 3], households, p=[0.7, 0.2, 0.1])[home],
            "rent": rng.lognormal(6, 1, households)[home],
            "size": sizes[home],
            "sex": rng.choice(["f", "m"], len(home)),
            "age": 10 * rng.integers(0, 8, len(home)),
            "illness": rng.choice(["none", "flu", "gout"], len(home)),
            "row": np.arange(len(home)),
        }
    )


def released(table, method, columns, recipe=None, **options):
    step = {"method": method, "columns": columns, **options}
    return veilstat.anonymize(table, steps=[step], **{"household": "hid"} | (recipe or {}))


def is_alike(file, columns, by="hid"):
    return (file.groupby(by)[columns].nunique(dropna=False) == 1).all(axis=None)


@pytest.mark.parametrize(
    ("seed", "method", "options"),
    [
        (0, "suppress", {}),
        (1, "k_anonymize", {}),
        (2, "k_anonymize", {"recoding": "global", "max_dropped": 0.1}),
        (3, "suppress", {"sensitive": ["illness"], "l": 2}),
        (4, "k_anonymize", {"sensitive": ["illness"], "t": 0.3}),
        (5, "suppress_to_risk", {"risk": 0.25}),
    ],
)
def test_k_counts_households_and_then_people(seed, method, options):
    done = released(survey(seed), method, [*OWN, *HOME], k=3, **options)
    file = done.data
    assert is_alike(file, HOME)
    assert file.groupby(HOME)["hid"].nunique().min() == done.result["households"]["k"] >= 3
    assert file.groupby([*HOME, *OWN]).size().min() == done.result["k"] >= 3
    assert (file[HOME] != "*").mean(axis=None) > 0.5


@pytest.mark.parametrize(
    ("method", "column", "options"),
    [
        ("pram", "roof", {"retention": 0.5}),
        ("pram", "roof", {"retention": 0.5, "within": ["region"]}),
        ("randomized_response", "roof", {"epsilon": 0.5}),
        ("shuffle", "roof", {}),
        ("add_noise", "rent", {"level": 1}),
        ("rank_swap", "rent", {"window": 0.3}),
        ("microaggregate", "rent", {"k": 3}),
    ],
)
def test_a_household_gets_one_draw(method, column, options):
    table = survey()
    file = released(table, method, [column], {"keep": ["row"]}, **options).data
    assert is_alike(file, [column])
    assert (file.sort_values("row")[column].to_numpy() != table[column]).mean() > 0.1


def test_k_counts_households_even_if_their_id_is_not_released():
    table = survey()
    recipe = {"household": None, "keep": ["row"]}
    file = released(table, "microaggregate", ["rent"], recipe, k=3).data
    assert "hid" not in file
    assert (
        file.assign(hid=table["hid"].to_numpy()[file["row"]]).groupby("rent")["hid"].nunique().min()
        == 3
    )


def test_counting_a_households_rows_undoes_nothing():
    done = released(survey(), "suppress", ["size", *HOME, *OWN], k=3)
    file = done.data.assign(counted=done.data.groupby("hid")["hid"].transform("size"))
    assert file.groupby(["counted", *HOME])["hid"].nunique().min() >= 3
    assert file.groupby(["counted", *HOME, *OWN]).size().min() >= 3
    assert done.result["dropped_rows"] == 9


def test_a_households_exact_amount_ties_its_rows_as_its_id_does():
    file = released(
        survey(), "suppress", ["size", *HOME], {"household": None, "keep": ["rent"]}, k=3
    ).data
    counted = file.assign(counted=file.groupby("rent")["rent"].transform("size"))
    assert counted.groupby(["counted", *HOME])["rent"].nunique().min() >= 3


def test_a_top_coded_size_does_not_meet_a_target_while_the_rows_can_be_counted():
    recipe = {"target": {"k": 3}}
    with pytest.raises(veilstat.InvalidRequest, match="k = 1 on 'size', counting each 'hid' once"):
        released(survey(), "top_bottom_code", ["size"], recipe, top=4)
    without_id = recipe | {"household": None}
    assert (
        released(survey(), "top_bottom_code", ["size"], without_id, top=4).result["tone"] == "good"
    )


def test_a_pseudonym_ties_a_persons_rows_as_a_household_id_does():
    visits = survey().rename(columns={"hid": "patient_id"}).drop(columns="sex")
    steps = [
        {"method": "tokenize", "columns": ["patient_id"]},
        {"method": "suppress", "columns": [*HOME, "age"], "k": 3},
    ]
    file = veilstat.anonymize(visits, steps=steps).data
    assert is_alike(file, HOME, "patient_id")
    assert file.groupby(HOME)["patient_id"].nunique().min() >= 3


def test_real_household_numbers_are_not_green_and_new_ones_are():
    table = survey()
    kept = released(table, "suppress", HOME, {"keep": ["hid"]}, k=3).result
    assert (kept["tone"], "real numbers" in kept["verdict"]) == ("caution", True)
    fresh = released(table, "suppress", HOME, {"keep": ["rent"]}, k=3)
    assert fresh.result["tone"] == "good"
    pairs = fresh.data.merge(table, on="rent")
    assert abs(pairs["hid_x"].corr(pairs["hid_y"])) < 0.7


@pytest.mark.parametrize(
    ("step", "description", "message"),
    [
        ({"method": "pram", "within": ["sex"]}, {}, "cannot be done within 'sex'"),
        ({"method": "suppress", "k": 3, "linked": {"roof": ["age"]}}, {}, "blanked together"),
        ({"method": "pram", "columns": ["sex"]}, {"sex": {"household_level": True}}, "differ"),
        ({"method": "suppress", "k": 200}, {}, "Counting each 'hid' once"),
    ],
)
def test_what_cannot_be_done_alike_is_refused(step, description, message):
    with pytest.raises(veilstat.InvalidRequest, match=message):
        veilstat.anonymize(survey(), steps=[{"columns": ["roof"]} | step], description=description)


def test_housemates_restore_no_blank_in_a_real_survey(reference):
    table = pd.read_csv(reference / "data" / "testdata.csv")
    home = ["urbrur", "roof", "walls", "water", "electcon"]
    steps = [{"method": "suppress", "columns": [*home, "relat", "sex"], "k": 3}]
    file = veilstat.anonymize(table, steps=steps, keep=["ori_hid"]).data
    assert is_alike(file, home, "ori_hid")
    assert file.groupby(home)["ori_hid"].nunique().min() == 3
    assert file.groupby([*home, "relat", "sex"]).size().min() == 3
