"""Record by record against sdcMicro, pycanon and an independent enumeration."""

import json
from hashlib import sha256

import numpy as np
import pytest

from tests.veilstat.sdc.risk.scoring import assessment_of, numbers, read_csv
from veilstat.sdc.risk.summary import record_scores, subset_uniques, summarise

CASES = [
    "adult_8keys",
    "adult_missing_5keys",
    "adult_coarse",
    "testdata_7keys",
    "testdata_6keys_age",
    "testdata_coarse",
]
OUR_NAMES = {
    "Fk": "weighted_fk",
    "hier_risk": "household_risk",
    "suda_orig": "suda",
    "suda_alt": "mu_suda",
    "dis_orig": "dis_suda",
}


def digest(integers):
    return sha256("".join(f"{value:.0f}\n" for value in integers).encode()).hexdigest()


def close(value):
    return pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_every_figure_equals_the_peers(reference, name):
    folder = reference / "expected"
    case = json.loads((folder / "risk_summary.json").read_text())[name]
    recipe = case["recipe"]
    table = read_csv(reference / "data" / f"{recipe['file']}.csv")
    assessment = assessment_of(
        table.drop_null() if recipe["rows"] == "complete" else table,
        recipe["keys"],
        **{field: recipe[field] for field in ("sensitive", "weight", "household")},
        missing="wildcard",
        sampling_fraction=0.01,
    )
    result, scores = summarise(assessment), record_scores(assessment)

    assert digest(numbers(scores, "fk")) == case["fk_sha256"]
    assert sum(band.people for band in result.class_sizes[:4]) == case["violate_5"]
    for field in ("k", "sample_uniques", "expected_reidentifications", "global_risk", "max_risk"):
        assert getattr(result, field) == close(case[field])
    if result.household:
        assert result.household.global_risk == close(case["household_global_risk"])
    for column, found in result.sensitive.items():
        if expected := case.get(f"sensitive_{column}"):
            assert digest(numbers(scores, f"distinct_l_{column}")) == expected["distinct_l_sha256"]
            assert numbers(scores, f"entropy_l_{column}").sum() == close(expected["entropy_l_sum"])
            assert found.entropy_l == close(expected["entropy_l"])
            assert found.t == close(expected.get("t_ordered_own", expected["t_equal_own"]))
    if suda := case.get("suda"):
        assert digest(numbers(scores, "suda")) == suda["orig_sha256"]
        assert result.suda.msus_by_size == suda["msu_count_by_size_bruteforce"]
        percentages = {key: 100 * share for key, share in result.suda.contributions.items()}
        assert percentages == close(suda["contribution_sdcMicro"])
        assert_records_equal(scores, read_csv(folder / f"{name}.records.csv.gz"))
    if (subsets := folder / f"{name}.subsets.csv").exists():
        ours = subset_uniques(assessment).select(["subset", "sample_uniques"])
        assert ours.sort_by("subset").equals(read_csv(subsets).sort_by("subset"))


def assert_records_equal(scores, expected):
    for theirs in set(expected.column_names) - {"row", "dis_alt"}:
        ours = theirs.replace("ldist_", "distinct_l_").replace("lent_", "entropy_l_")
        np.testing.assert_allclose(
            numbers(scores, OUR_NAMES.get(ours, ours)),
            numbers(expected, theirs),
            rtol=1e-6 if theirs == "dis_orig" else 1e-9,
            err_msg=theirs,
        )
