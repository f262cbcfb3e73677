"""The optimisers stay well ahead of the greedy methods on the field's usual data sets."""

import csv

import pyarrow.csv
import pytest

pytestmark = pytest.mark.slow

KEYS = [
    "age",
    "workclass",
    "education",
    "marital_status",
    "occupation",
    "race",
    "sex",
    "native_country",
]


@pytest.fixture(scope="module")
def adult(reference):
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    table = pyarrow.csv.read_csv(reference / "data/adult.csv", convert_options=options)
    return table.slice(0, 32_561).drop_null().select(KEYS)


@pytest.mark.parametrize(
    ("options", "most"), [({}, 0.051), ({"recoding": "global", "max_dropped": 0.05}, 0.293)]
)
def test_recoding_adult(run, reference, adult, options, most):
    texts = {key: (reference / f"data/hierarchies/{key}.csv").read_text() for key in KEYS}
    hierarchies = {key: list(csv.reader(text.splitlines())) for key, text in texts.items()}
    done = run(
        adult,
        {"method": "k_anonymize", "columns": KEYS, "k": 5, "hierarchies": hierarchies} | options,
    )
    assert done.k(*KEYS) >= 5
    assert done.result.information_loss <= most


@pytest.mark.parametrize(
    ("keys", "most"), [(["age", "education", "race", "sex"], 3_900), (KEYS, 32_000)]
)
def test_suppressing_adult(run, adult, keys, most):
    done = run(adult, {"method": "suppress", "columns": keys, "k": 5})
    assert done.k(*keys) >= 5
    assert (done.folder / "data.csv").read_text().count("*") == done.result.suppressed_cells <= most


def test_microaggregating_census(run, reference):
    census = pyarrow.csv.read_csv(reference / "data/casc_census.csv")
    done = run(census, {"method": "microaggregate", "columns": census.column_names, "k": 5})
    assert done.k(*census.column_names) >= 5
    assert done.result.information_loss <= 0.077
