import numpy as np
import pandas as pd
import pyreadstat
import pytest

import veilstat
from veilstat.core.errors import InvalidRequest

REAL = pd.DataFrame(
    {
        "person": np.arange(90) + 1,
        "water": [1, 2, 3] * 30,
        "pay": np.random.default_rng(0).lognormal(8, 1, 90).round(2),
    }
)
DESCRIPTION = {
    "person": {"role": "identifier", "value_labels": {"1": "Ana Silva"}},
    "water": {
        "label": "Source",
        "value_labels": {"1": "tap", "2": "well", "3": "river", "4": "sea"},
    },
}


def test_other_formats_have_the_same_people_with_the_labels_of_their_codes(tmp_path):
    formats = ["spss", "stata", "parquet", "excel"]
    made = veilstat.synthesize(REAL, description=DESCRIPTION, formats=formats, report=False)
    made.save(tmp_path)
    assert {"data.sav", "data.dta", "data.parquet", "data.xlsx"} < {*made.files}
    people, about = pyreadstat.read_sav(tmp_path / "data.sav")
    assert np.array_equal(people, made.data)
    assert about.column_names_to_labels["water"] == "Source"
    assert about.variable_value_labels == {"water": {1: "tap", 2: "well", 3: "river"}}


@pytest.mark.parametrize(("kind", "rows"), [("excel", 2_000_000), ("spss", 20_000_000)])
def test_a_population_too_large_for_a_format_is_refused_before_it_is_drawn(kind, rows):
    with pytest.raises(InvalidRequest, match=f"The format `{kind}` takes"):
        veilstat.synthesize(REAL, formats=[kind], rows=rows)
