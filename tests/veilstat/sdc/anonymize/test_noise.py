"""Noise keeps zeros, signs and totals."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from pydantic import ValidationError

import veilstat
from veilstat.sdc.anonymize.methods.noise import add_noise_within_sign, find_totals

PARTS = ("wage", "profit", "rent")


def noise(*columns, **options):
    return {"method": "add_noise", "columns": columns, "level": 0.2} | options


def incomes(seed, kind=float, rows=400):
    rng = np.random.default_rng(seed)
    parts = rng.lognormal(7, 1, (3, rows)).round(2) * (rng.random((3, rows)) < 0.5)
    parts[1] *= rng.choice([1, -1], rows)
    table = dict(zip(PARTS, parts.astype(kind), strict=True))
    return table | {"total": sum(table.values()), "earned": table["wage"] + table["profit"]}


@pytest.mark.parametrize("kind", [float, int])
@pytest.mark.parametrize("kept", [[], ["total"], ["earned"], ["total", "earned"]])
def test_by_default_rows_add_up_and_keep_their_zeros_and_signs(run, kind, kept):
    table = incomes(len(kept), kind)
    done = run(table, noise(*(name for name in table if name not in kept)), keep=["id", *kept])
    noisy = {name: done.numbers(name) for name in table}
    for name in PARTS:
        assert np.array_equal(np.sign(noisy[name]), np.sign(table[name]))
    assert noisy["total"] == pytest.approx(sum(noisy[name] for name in PARTS), abs=1e-6)
    assert noisy["earned"] == pytest.approx(noisy["wage"] + noisy["profit"], abs=1e-6)
    mixed = (table["wage"] != 0) & (table["profit"] != 0)
    assert np.mean(noisy["wage"][mixed] != table["wage"][mixed]) > 0.9
    assert all(cell.lstrip("-").isdigit() for cell in done.column("wage")) == (kind is int)
    assert sum("gives away a part" in text for text in done.result.warnings) == len(kept)


def test_totals_are_found_despite_errors_and_only_where_they_are():
    table = {name: column.astype(float) for name, column in incomes(0).items()}
    table["total"][::25] += 5000
    table["other"] = np.random.default_rng(1).lognormal(7, 1, 400)
    assert find_totals(table, PARTS) == {"total": [*PARTS], "earned": ["wage", "profit"]}


def test_parts_follow_a_total_that_was_masked_before_them(run):
    rounding = {"method": "round", "columns": ["total"], "base": 100}
    fitted, table = noise("wage", "rent", totals={"total": ["wage", "rent"]}), incomes(0)
    table["total"] = table["wage"] + table["rent"]
    done = run(table, rounding, fitted)
    assert done.numbers("wage") + done.numbers("rent") == pytest.approx(done.numbers("total"))
    with pytest.raises(ValidationError, match="put add_noise later"):
        run(table, fitted, rounding)


def test_parts_never_add_up_to_a_total_that_a_later_step_hides(run):
    table = incomes(0)
    done = run(table, noise(*PARTS), {"method": "round", "columns": ["total"], "base": 100})
    exact = np.isclose(sum(map(done.numbers, PARTS)), table["total"])
    assert not exact[table["total"] != 0].any()


@pytest.mark.parametrize("value", [-400.0, 3.0, 40.0, 4000.0])
def test_the_noise_has_no_bias_and_the_stated_spread_far_from_zero(value):
    values = np.append(np.full(100_000, value), [-1e4, 1e4])
    drawn = np.random.default_rng(0).standard_normal(len(values))
    noisy = add_noise_within_sign(values, drawn, 1, whole=False)[:-2]
    spread = min(values.std(), abs(value))
    assert noisy.mean() == pytest.approx(value, abs=0.02 * spread)
    assert noisy.std() == pytest.approx(spread, rel=0.06)


def test_the_income_components_of_a_real_survey_still_add_up(run, reference):
    table = pyarrow.csv.read_csv(reference / "data" / "eusilcS.csv")
    parts = [name for name in table.column_names if name.startswith("py")]
    done = run(
        table.select(["netIncome", *parts]), noise("netIncome", *parts), quasi_identifiers=["id"]
    )
    noisy = np.array([done.numbers(name) for name in parts])
    true = np.array([table[name].to_numpy() for name in parts])
    assert np.array_equal(np.sign(noisy), np.sign(true), equal_nan=True)
    assert done.numbers("netIncome") == pytest.approx(noisy.sum(axis=0), nan_ok=True)
    assert np.nansum(noisy) == pytest.approx(np.nansum(true), rel=0.02)


def test_a_households_total_is_masked_before_its_members_parts_follow():
    table = incomes(0)
    parts = {name: table[name] + 1 for name in ("wage", "rent")}
    total = (parts["wage"] + parts["rent"])[::2].repeat(2)
    frame = pa.table(parts | {"total": total, "home": np.arange(400) // 2, "id": np.arange(400)})
    made = veilstat.anonymize(
        frame,
        steps=[noise("wage", "rent", "total", totals={"total": ["wage", "rent"]})],
        keep=["id", "home"],
        description={"home": {"role": "household"}, "total": {"household_level": True}},
    ).data.sort_by("id")
    wage, rent, noisy = (made[name].to_numpy() for name in ("wage", "rent", "total"))
    assert not np.isclose(noisy, total, rtol=1e-9).any()
    assert np.array_equal(noisy[::2], noisy[1::2])
    assert (wage + rent)[::2] == pytest.approx(noisy[::2])
