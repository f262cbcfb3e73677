import math

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

from tests.veilstat.sdc.risk.scoring import assessment_of, numbers, result_of
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk.report import risk_report
from veilstat.sdc.risk.schemas import RiskMeasures, RiskRequest
from veilstat.sdc.risk.summary import minimal_uniques, record_scores, subset_uniques, summarise
from veilstat.sdc.risk.verdict import judged_unread

EXAMPLE = {
    "city": ["Moscow", "Moscow", "Sochi", "Sochi", "Sochi"],
    "sex": ["m", "m", "f", "f", "m"],
    "age": [28, 28, 36, 36, 28],
}


def survey(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            "age": rng.integers(20, size=rows),
            "town": rng.choice(list("abcd"), size=rows),
            "pay": rng.integers(5, size=rows),
            "weight": rng.integers(1, 50, size=rows),
            "home": rng.integers(rows // 3, size=rows),
            "person": np.arange(rows),
        }
    )


def test_the_worked_example():
    assessment = assessment_of(EXAMPLE, sampling_fraction=0.01)
    scores = record_scores(assessment)
    assert numbers(scores, "fk").tolist() == [2, 2, 2, 2, 1]
    assert numbers(scores, "suda").tolist() == [0, 0, 0, 0, 2]
    assert numbers(scores, "mu_suda") == pytest.approx([0, 0, 0, 0, 2 / 3])
    assert numbers(scores, "dis_suda") == pytest.approx([0, 0, 0, 0, 1 / 397])
    assert minimal_uniques(assessment).to_pylist() == [
        {"row": 4, "size": 2, "subset": "city+sex"},
        {"row": 4, "size": 2, "subset": "city+age"},
    ]
    assert subset_uniques(assessment)["sample_uniques"].to_pylist() == [0, 0, 0, 1, 1, 0, 1]
    assert summarise(assessment).suda.contributions == {"city": 1, "sex": 0.5, "age": 0.5}


@pytest.mark.parametrize("ages", [[1.2, 1.2, 1.7, 1.7, 1.2], ["x", "x", None, None, "x"]])
def test_scores_do_not_depend_on_how_values_are_spelt(ages):
    assert assessment_of(EXAMPLE | {"age": ages}).suda.suda.sum() == 2


def test_reordering_rows_changes_no_figure():
    table, options = survey(), {"sensitive": ["pay"], "population_size": 3000}
    first, second = (
        result_of(rows, ["age", "town"], **options)
        for rows in (table, table.take(np.random.default_rng(1).permutation(300)))
    )
    assert (first.k, first.sensitive, first.suda) == (second.k, second.sensitive, second.suda)
    assert first.population_uniqueness.estimate == pytest.approx(
        second.population_uniqueness.estimate
    )


def test_a_lone_blank_is_unique_unless_blanks_are_wildcards():
    table = {"town": ["a", "a", None], "sex": ["f", "f", "f"]}
    assert result_of(table).k == 1
    assert result_of(table, missing="wildcard").k == 3


@pytest.mark.parametrize("missing", ["category", "wildcard"])
@pytest.mark.parametrize("cells", [["*"] * 4, [None] * 4, ["only"], [None]])
def test_degenerate_tables_have_defined_results(cells, missing):
    table = {"a": cells, "b": cells, "secret": cells}
    assessment = assessment_of(
        table, ["a", "b"], sensitive=["secret"], missing=missing, population_size=1000
    )
    result = summarise(assessment)
    assert (result.k, result.sensitive["secret"].t) == (len(cells), 0)
    assert result == type(result).model_validate_json(result.model_dump_json())  # NaN would differ
    scores = record_scores(assessment)
    assert all(np.isfinite(numbers(scores, name)).all() for name in scores.column_names)
    assert result.verdict in risk_report(assessment, result).html()


def test_repeating_peoples_rows_changes_no_figure():
    table = survey()
    repeated = table.take(np.repeat(np.arange(300), np.arange(300) % 4 + 1))
    options = {"sensitive": ["pay"], "weight": "weight", "household": "home"}
    options |= {"population_size": 3000}
    once = result_of(table, ["age", "town"], **options)
    often = result_of(repeated, ["age", "town"], privacy_unit="person", **options)
    assert (often.rows, often.people, often.class_sizes) == (750, 300, once.class_sizes)
    assert (often.sensitive, often.suda) == (once.sensitive, once.suda)
    assert often.expected_reidentifications == pytest.approx(once.expected_reidentifications)
    assert often.household.global_risk == pytest.approx(once.household.global_risk)
    assert often.population_uniqueness.estimate == pytest.approx(
        once.population_uniqueness.estimate
    )


def test_a_person_who_is_unique_twice_counts_once():
    table = {"place": ["a", "b", "b", "c", "c"], "person": [1, 1, 1, 2, 3]}
    assessment = assessment_of(table, ["place"], privacy_unit="person")
    result = summarise(assessment)
    assert (result.sample_uniques, result.expected_reidentifications) == (1, 2)
    assert [band.people for band in result.class_sizes[:3]] == [1, 2, 0]
    assert minimal_uniques(assessment)["row"].to_pylist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "fraction"),
    [
        ({}, 1),
        ({"weight": "weight"}, 0.1),
        ({"weight": "weight", "population_size": 100}, 0.05),
        ({"population_size": 100, "sampling_fraction": 0.5}, 0.5),
    ],
)
def test_the_sampling_fraction_comes_from_the_best_source(options, fraction):
    result = result_of(EXAMPLE | {"weight": [10] * 5}, list(EXAMPLE), **options)
    assert result.suda.sampling_fraction == pytest.approx(fraction)


def test_a_limited_search_says_so_and_still_shows_all_keys():
    result = result_of(EXAMPLE, max_msu_size=1)
    assert (result.suda.complete, result.suda.msus_by_size) == (False, [0])
    assert [(len(one.columns), one.sample_uniques) for one in result.worst_subsets] == [
        (1, 0),
        (3, 1),
    ]
    assert "lower bounds" in result.notes[0]


@pytest.mark.parametrize("weight", [None, -1.0, math.nan, math.inf])
def test_an_unusable_weight_is_refused_with_its_row(weight):
    with pytest.raises(InvalidRequest, match="first in row 3"):
        result_of(EXAMPLE | {"w": [1.0, 1.0, 0.0, weight, 1.0]}, ["city"], weight="w")


def test_a_population_smaller_than_the_table_is_refused():
    with pytest.raises(InvalidRequest, match="smaller than the table's 5 people"):
        result_of(EXAMPLE, population_size=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quasi_identifiers": ["a", "a"]}, "listed twice"),
        ({"sensitive": ["a"]}, "both a quasi-identifier and sensitive"),
        ({"cluster": "b"}, "give population_size"),
        ({"population_size": 9, "records": [{}]}, "lacks 'a'"),
        ({"population_size": 9, "records": [{"a": 1, "b": 1}]}, "has 'b'"),
    ],
)
def test_a_request_that_contradicts_itself_is_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        RiskRequest(**{"quasi_identifiers": ["a"]} | options)


@pytest.mark.parametrize(
    ("table", "tone"),
    [
        ({"key": [1] * 5, "secret": [1, 2, 3, 4, 5]}, "good"),
        ({"key": [1] * 5, "secret": [1] * 5}, "caution"),
        ({"key": [1] * 4, "secret": [1, 2, 3, 4]}, "caution"),
        ({"key": [1] * 5 + [2], "secret": [1, 2, 3, 4, 5, 6]}, "danger"),
        ({"key": [1] * 5, "secret": [f"{name}@example.org" for name in "abcde"]}, "danger"),
    ],
)
def test_the_verdict_is_good_only_when_nothing_is_given_away(table, tone):
    assessment = assessment_of(table, ["key"], sensitive=["secret"])
    assert risk_report(assessment, summarise(assessment)).verdict.tone == tone


@pytest.mark.parametrize(("people", "tone"), [(5, "caution"), (1, "danger")])
def test_a_table_whose_values_were_not_read_is_never_green(people, tone):
    read = result_of({"town": ["a"] * 5 + ["b"] * people})
    unread = judged_unread(RiskMeasures(**{f: getattr(read, f) for f in RiskMeasures.model_fields}))
    assert (read.tone == "good", unread.tone) == (people == 5, tone)
    assert {read.verdict, *read.findings} < {unread.verdict, *unread.findings}
