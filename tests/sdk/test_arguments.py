from datetime import date

import numpy as np
import pandas as pd

TABLE = {"age": [20, 30, 40], "sex": ["f", "m", "m"], "seen": [date(2020, 1, 1)] * 3}


def test_what_a_notebook_holds_can_be_passed_as_it_is(curator):
    frame, name = pd.DataFrame(TABLE), curator.upload(TABLE)
    columns = {"age": {"bounds": np.array([0, 99])}, "sex": {"values": frame["sex"].unique()}}
    budget = {"epsilon": np.int64(5)}
    policy = curator.policies.set(name, privacy_unit=None, budget=budget, columns=columns)
    assert policy["columns"]["age"]["bounds"] == [0, 99]
    assert policy["columns"]["sex"]["values"] == ["f", "m"]
    since = {"column": "seen", "op": ">", "value": date(2019, 1, 1)}
    count = {"function": "count"}
    assert curator.query(dataset=name, aggregates=[count], where=[since], epsilon=1).rows
    assert curator.datasets.erase(name, frame["age"][0], column="age")["rows_erased"] == 1
    assert curator.risk.assess(name, frame.columns[1:]).result["k"] == 2


def test_a_download_makes_the_folder_that_it_is_given(curator, tmp_path):
    job = curator.risk.assess(curator.upload(TABLE), ["sex"])
    assert job.download("report.html", f"{tmp_path}/new/") == tmp_path / "new" / "report.html"
