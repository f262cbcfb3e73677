"""Known counts and small areas. The counts come from a larger population like the sample."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

import veilstat
from tests.veilstat.sdc.synthesis.people import HOUSEHOLDS, run, survey
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis import areas, population
from veilstat.sdc.synthesis.schemas import ModelRequest
from veilstat_client.row_files import census_fields

REAL = survey(600)
FEW = ["region", "age", "sex", "status"]
REQUEST = HOUSEHOLDS | {"columns": [*FEW, "tenure"]}


def described(people):
    bands = pd.cut(people.age, [-1, 15, 39, 64, 200], labels=["<16", "16-39", "40 to 64", "65+"])
    sizes = people.groupby("home").home.transform("size")
    return people.assign(age=bands.astype(str), household_size=sizes)


def everybody():
    """Each district has the households whose heads are of about one age."""
    people = survey(4_000, seed=1)
    heads = people.groupby("home").age.transform("first") + people.home * 7 % 61
    return described(
        people.assign(district=people.region + pd.qcut(heads, 4, list("1234")).astype(str))
    )


EVERYBODY = everybody()


def tabulated(people, *columns, units=("people",)):
    groups = people.groupby(list(columns)).home
    return pd.DataFrame({"people": groups.size(), "households": groups.nunique()})[list(units)]


def rows(table):
    return [[*table.index.names, *table.columns], *table.reset_index().to_numpy().tolist()]


def misses(people, table):
    made = tabulated(described(people), *table.index.names, units=table.columns)
    return made.reindex(table.index, fill_value=0) - table


def test_the_population_meets_known_margins_with_whole_households():
    counts = {("north", "female"): 4_000, ("north", "male"): 3_600, ("east", "female"): 1_500}
    counts |= {("east", "male"): 1_400, ("south", "female"): 900, ("south", "male"): 950}
    margins = [{"where": {"region": r, "sex": s}, "count": n} for (r, s), n in counts.items()]
    margins.append({"where": {"age": [65, 120]}, "count": 2_500})
    margins.append({"where": {"status": None}, "count": 2_000})
    people, result = run(REAL, **HOUSEHOLDS, columns=[*FEW, "size"], margins=margins)
    achieved = [*people.groupby(["region", "sex"]).size()[list(counts)]]
    achieved += [(people.age >= 65).sum(), people.status.isna().sum()]
    assert np.allclose(achieved, [margin["count"] for margin in margins], rtol=0.005)
    assert achieved == [margin.achieved for margin in result.margins]
    assert (people.groupby("home").size() == people.groupby("home")["size"].first()).all()


def test_margins_scale_an_unweighted_sample_without_favouring_large_households():
    margins = [{"where": {"sex": sex}, "count": 5_000} for sex in ("female", "male")]
    people, _ = run(REAL, household="home", columns=FEW, margins=margins)
    assert len(people) == 10_000
    assert len(people) / people.home.nunique() == pytest.approx(len(REAL) / 600, rel=0.03)


def test_margins_of_households_are_met_beside_those_of_people():
    tables = {
        "ages": tabulated(EVERYBODY, "sex", "age"),
        "homes": tabulated(EVERYBODY, "tenure", "household_size", units=["households"]),
    }
    with_children = EVERYBODY.home[EVERYBODY.age == "<16"].nunique()
    margins = [{"where": {"age": [0, 15]}, "unit": "households", "count": with_children}]
    given = {name: rows(table) for name, table in tables.items()}
    people, result = run(REAL, **REQUEST, margin_tables=given, margins=margins)
    for table in tables.values():
        assert (misses(people, table).abs() <= table / 100 + 2).all(axis=None)
    assert people.home[people.age < 16].nunique() == result.margins[0].achieved
    assert result.margins[0].achieved == pytest.approx(with_children, rel=0.01)
    assert [fit.missed for fit in result.margin_tables] == [0, 0, 0]


@pytest.mark.parametrize("more", [1, 3, 100])
def test_tables_whose_totals_differ_a_little_are_reconciled(more):
    margins = [{"where": {"sex": sex}, "count": 41_000} for sex in ("female", "male")]
    regions = {"north": 30_000 + more, "east": 20_000, "south": 32_000}
    margins += [{"where": {"region": name}, "count": count} for name, count in regions.items()]
    people, result = run(REAL, stratum="region", columns=["region", "sex"], margins=margins)
    assert 82_000 <= len(people) <= 82_000 + more
    assert all(abs(fit.achieved - fit.target) <= more / 2 + 1 for fit in result.margins)
    assert not result.notes


def test_a_cell_that_no_real_row_falls_in_is_filled_from_the_model():
    table = tabulated(EVERYBODY, "region", "sex", "age")
    is_hidden = (REAL.region == "east") & (REAL.sex == "male") & (REAL.age >= 65)
    real = REAL[~REAL.home.isin(REAL.home[is_hidden])]
    table.loc[("east", "male", "65+")] = 12
    tables = {"all": rows(table), "regions": rows(table.groupby("region").sum())}
    people, result = run(real, **REQUEST, margin_tables=tables)
    assert len(people) == table.people.sum()
    assert (misses(people, table).abs() <= table / 100 + 2).all(axis=None)
    assert [fit.missed for fit in result.margin_tables] == [0, 0]


def test_a_cell_that_the_model_cannot_fill_is_reported_and_the_rest_are_met():
    ages = [["age", "people"], ["<50", 7_000], ["50-99", 2_970], ["100+", 30]]
    sexes = [["sex", "people"], ["female", 5_000], ["male", 5_000]]
    people, result = run(REAL, **REQUEST, margin_tables={"ages": ages, "sexes": sexes})
    assert people.sex.value_counts().to_numpy() == pytest.approx(5_000, abs=2)
    assert [fit.missed for fit in result.margin_tables] == [1, 0]
    assert "with 0 for 30. No real row has age >= 100." in result.notes[-1]


SEXES = [["sex", "people"], ["female", 1_000], ["male", 1_000]]
TOWNS = [["town", "region", "people"], ["a", "north", 1_200], ["b", "east", 800]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"margins": [{"where": {"region": "west"}, "count": 10}]},
            "No real row has region = 'west'",
        ),
        (
            {"margin_tables": {"sexes": [*SEXES, ["Total", 2_000]]}},
            "No real row has sex = 'Total', for which 'sexes' counts 2,000",
        ),
        (
            {"margins": [{"where": {"sex": "male", "region": "east"}, "count": 1_100}]},
            "'sexes' and 'people by sex, region' contradict each other. The first has 1,000 people "
            "with sex = 'male', and the second has 1,100",
        ),
        (
            {
                "margin_tables": {
                    "sexes": SEXES,
                    "ages": [["age", "people"], ["<50", 1_500], ["50+", 400]],
                }
            },
            "'ages' and 'sexes' contradict each other. The first has 1,900 people,",
        ),
        (
            {"margin_tables": {"ages": [["age", "people"], ["16+", 500], ["65+", 600]]}},
            "500 people with age >= 16, and the second has 600 people with age >= 65",
        ),
        (
            {
                "areas": TOWNS,
                "margin_tables": {"men": [["town", "sex", "people"], ["b", "male", 900]]},
            },
            "'areas' and 'men' contradict each other in 'b'",
        ),
        ({"areas": [*TOWNS, ["c", "south", 100]]}, "'sexes' and 'areas' contradict each other"),
        (
            {
                "margin_tables": {
                    "sexes": SEXES,
                    "homes": [["household_size", "households"], ["1", 100], ["2+", 100]],
                }
            },
            "'(homes|sexes)' cannot be met .* together with '(sexes|homes)'",
        ),
        ({"margin_tables": {"sexes": [*SEXES, ["male", 3]]}}, "two rows for 'male'"),
        ({"margin_tables": {"sexes": [SEXES[0], ["male", "1.250"]]}}, "has '1.250' under `people`"),
        ({"margin_tables": {"sexes": [SEXES[0], ["male", None]]}}, "has '' under `people`"),
        ({"areas": [*TOWNS, ["c", "North", 5]]}, "'North', which is not a value of 'region'"),
        (
            {"areas": TOWNS, "margin_tables": {"towns": [["town", "people"], ["z", 5]]}},
            "the area 'z', which `areas` lacks",
        ),
        (
            {
                "areas": [
                    ["town", "region", "people", "households"],
                    ["a", "north", 1_990, 800],
                    ["b", "east", 10, 1],
                ]
            },
            "make up the 10 people in 1 households of 'b'",
        ),
    ],
)
def test_counts_that_cannot_be_right_are_named(fields, message):
    request = HOUSEHOLDS | {"columns": FEW[:3], "margin_tables": {"sexes": SEXES}}
    with pytest.raises(InvalidRequest, match=message):
        run(REAL, **request | fields)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"areas": TOWNS}, "then the `stratum`"),
        ({"areas": TOWNS, "stratum": "region", "rows": 5}, "Leave `rows` out"),
        ({"margin_tables": {"t": [["sex", "count"], ["male", 1]]}}, "`people` or `households`"),
        ({"margin_tables": {"t": [*SEXES, ["Source: the census"]]}}, "does not have 2 cells"),
    ],
)
def test_a_table_of_the_wrong_shape_is_refused_before_the_job(fields, message):
    with pytest.raises(ValidationError, match=message):
        ModelRequest(**fields)


@pytest.mark.parametrize("units", [["people"], ["households"], ["people", "households"]])
def test_areas_get_their_exact_sizes_in_whole_households(units, monkeypatch):
    monkeypatch.setattr(population, "BATCH_ROWS", 4_000)
    monkeypatch.setattr(areas, "_PART_PEOPLE", 500)
    sizes = tabulated(EVERYBODY, "district", "region", units=units)
    sizes.loc[("hamlet", "east"), :], sizes.loc[("moor", "east"), :] = 1, 0
    people, result = run(REAL, **REQUEST, areas=rows(sizes.astype(int)))
    assert not misses(people, sizes).any(axis=None)
    assert (people.groupby("home").district.nunique() == 1).all()
    assert not result.notes


def test_unlike_areas_meet_their_own_margins_and_those_of_the_whole(monkeypatch):
    monkeypatch.setattr(population, "BATCH_ROWS", 6_000)
    sizes = tabulated(EVERYBODY, "district", "region")
    tables = {
        "ages": tabulated(EVERYBODY, "district", "sex", "age"),
        "homes": tabulated(EVERYBODY, "district", "tenure", units=["households"]),
        "work": tabulated(EVERYBODY, "status"),
    }
    tables["ages"] = (tables["ages"] / 5).round() * 5
    given = {name: rows(table) for name, table in tables.items()}
    people, result = run(REAL, **REQUEST, areas=rows(sizes), margin_tables=given)
    assert not misses(people, sizes).any(axis=None)
    for table in tables.values():
        assert (misses(people, table).abs() <= table / 100 + 2).all(axis=None)
    assert sum(fit.cells for fit in result.margin_tables) == sum(map(len, tables.values()))
    assert not result.notes


def test_an_area_of_old_people_gets_households_that_are_seldom_drawn(monkeypatch):
    monkeypatch.setattr(areas, "_MOST_EXTRA", 0)  # as few spare ones as a large population has
    real = {"home": np.arange(3_000) // 3, "age": np.random.default_rng(0).integers(90, size=3_000)}
    towns = [["town", "people"], ["Old", 60], ["New", 600]]
    ages = {"ages": [["town", "age", "people"], ["Old", "<58", 0], ["Old", "58+", 60]]}
    people, _ = run(real, household="home", method="logit", areas=towns, margin_tables=ages)
    assert people.town.value_counts().to_dict() == {"New": 600, "Old": 60}
    assert (people[people.town == "Old"].age < 58).sum() <= 2


def test_the_library_the_client_and_the_command_read_the_same_files(curator, tmp_path):
    (folder := tmp_path / "margins").mkdir()
    towns = folder / "towns.csv"
    towns.write_text("town,region,people\n007,north,300\nKöln,east,200\n", encoding="utf-8")
    (folder / "sexes.csv").write_text("Table 1;;\n\nsex;people;\nfemale;290;\nmale;210;\n")
    request = HOUSEHOLDS | {"columns": FEW[:3], "margin_files": folder, "area_file": towns}
    dataset, options = curator.upload(REAL), [f"--{k}={v}" for k, v in HOUSEHOLDS.items()]
    options += ["--columns=region,age,sex", "--margins", folder, "--areas", towns]
    printed = curator.cli("synthesize", dataset, *options, "--out", tmp_path).stdout
    assert "sexes" in printed
    assert "Furthest off" in (tmp_path / "report.html").read_text()
    job = curator.synthesis.run(dataset, **request, report=False)
    files = (tmp_path / "data.csv", io.BytesIO(job.read("data.csv")))
    for people in (
        *map(pd.read_csv, files),
        veilstat.synthesize(REAL, **request, report=False).data,
    ):
        assert people.town.value_counts().to_dict() == {"007": 300, "Köln": 200}
        assert (people.sex == "female").sum() == pytest.approx(290, abs=4)


def test_the_manual_gives_what_it_shows(tmp_path, monkeypatch):
    page = (Path(__file__).parents[4] / "docs" / "census.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("margins").mkdir()
    for name, text in re.findall(r"`(\S+\.csv)`[^`]*```csv\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    people, result = run(REAL, **REQUEST, **census_fields("margins/", "towns.csv"))
    assert people.town.value_counts().to_dict() == {"Alder": 4200, "Birch": 1300, "Cedar": 2500}
    assert not result.notes
    Path("towns.csv").write_text(Path("towns.csv").read_text().replace("2500", "2900"))
    with pytest.raises(InvalidRequest) as refusal:
        veilstat.synthesize(REAL, **REQUEST, area_file="towns.csv", margin_files="margins/")
    assert str(refusal.value) in page
