import io
import re
import subprocess
import sys
from contextlib import redirect_stdout
from datetime import date, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.service import unique_name
from veilstat.core.reports.safe_csv import write_csv
from veilstat_client.result_tables import read_table

TABLE = pa.table(
    {
        "id": [1, 2, 3],
        "zip": ["01067", "80331", None],
        "code": ["1", "2", "3"],
        "=phone": ["+49 30", "=SUM(A1)", "O'Neill"],
        "size": pa.array(["small", "large", None]).dictionary_encode(),
        "children": [2**53 + 1, None, 0],
        "income": [1.0, None, -3.0],
        "voted": [True, None, False],
        "born": [date(1990, 1, 2), None, date(1600, 3, 4)],
        "seen": [datetime(2020, 1, 2, 3, 4, 5, 6), None, datetime(2021, 1, 1)],
    }
)
PLAIN = TABLE.set_column(4, "size", TABLE["size"].cast(pa.string()))
KINDS = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get),
}


def uploaded(curator, frame):
    return curator.datasets.upload(unique_name("frame"), frame)


def unchanged(curator, name, keep):
    return curator.anonymization.run(
        name, [{"method": "suppress", "columns": ["id"], "k": 1}], keep=["id", *keep]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_comes_back_from_a_job_with_its_types(curator, kind):
    name = uploaded(curator, KINDS[kind](TABLE[:2]))["name"]
    curator.datasets.add_version(name, KINDS[kind](TABLE[2:]), mode="append")
    job = unchanged(curator, name, TABLE.column_names[1:])
    assert b"'=SUM" in job.read("data.csv")
    assert job.to_arrow().sort_by("id") == PLAIN


def test_pandas_gets_nullable_types_and_its_categories(curator):
    frame = KINDS["pandas"](TABLE)
    frame["size"] = pd.Categorical(frame["size"], ["small", "medium", "large"], ordered=True)
    job = unchanged(curator, uploaded(curator, frame)["name"], ["size", "children", "voted"])
    expected = frame[["id", "size", "children", "voted"]].astype({"voted": "boolean"})
    returned = job.to_frame(like=frame).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(returned, expected)

    other = frame.astype({"size": pd.CategoricalDtype(["small", "large"])}).iloc[:1]
    other["size"] = other["size"].cat.remove_unused_categories()
    assert set(job.to_frame(like=other)["size"].dropna()) == {"small", "large"}


@pytest.mark.parametrize(
    ("index", "columns"),
    [
        (pd.RangeIndex(1, 3, name="id"), ["id", "age"]),
        (pd.Index(["ana", "ben"]), ["age"]),
        (pd.MultiIndex.from_tuples([(1, 1), (1, 2)], names=["home", None]), ["home", "age"]),
    ],
)
def test_only_an_index_with_a_name_is_sent(curator, index, columns):
    reply = uploaded(curator, pd.DataFrame({"age": [30, 40]}, index))
    assert [column["name"] for column in reply["columns"]] == columns


def test_the_risk_of_a_frame_has_a_table_of_records(curator):
    job = curator.risk.assess_file(pd.DataFrame({"sex": ["f", "m", "m"]}), ["sex"])
    assert job.to_frame("records.csv")["fk"].tolist() == [1, 2, 2]


def test_what_is_no_table_is_refused(curator):
    with pytest.raises(TypeError, match="pandas, Polars or Arrow"):
        uploaded(curator, {"age": [1]})


@pytest.mark.parametrize(
    ("cells", "declared", "values"),
    [
        (["1.5", "2"], None, [1.5, 2.0]),
        (["20-29", "30"], None, ["20-29", "30"]),
        (["0012", "7"], None, ["0012", "7"]),
        (["0", "0.5"], None, [0.0, 0.5]),
        (["1", "2"], "number", [1.0, 2.0]),
        ([], "integer", []),
    ],
)
def test_a_column_has_its_recorded_type_or_else_one_that_holds_it(cells, declared, values):
    table = read_table("\n".join(["x", *cells, ""]).encode(), {"x": declared})
    assert repr(table["x"].to_pylist()) == repr(values)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('=@+-\uff1d;\t\r\n ",(|!a1', min_size=1) | st.none(), min_size=1))
def test_every_guard_is_undone(tmp_path_factory, texts):
    file = tmp_path_factory.getbasetemp() / "guarded.csv"
    table = pa.table({"x": pa.array(texts, pa.string())})
    write_csv(table, file)
    assert read_table(file.read_bytes(), {"x": "text"}) == table


def test_the_client_loads_no_library_for_frames():
    script = "import sys, veilstat_client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"pandas", "polars", "pyarrow"}.isdisjoint(loaded)


def test_the_manuals_example_prints_what_it_shows(curator):
    manual = (
        (Path(__file__).parents[2] / "docs/sdks.md").read_text().partition("### Data frames")[2]
    )
    code, shown = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)[:2]
    with redirect_stdout(io.StringIO()) as printed:
        exec(code.replace('"people"', repr(unique_name("people"))), {"client": curator})
    assert printed.getvalue() == shown
