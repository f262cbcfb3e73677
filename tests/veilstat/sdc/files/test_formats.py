"""Files in other formats, as independent readers see them."""

import io
import json
from datetime import date, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from python_calamine import CalamineWorkbook

from veilstat.core.description import DescribedColumn, Description
from veilstat.core.errors import InvalidRequest
from veilstat.core.output import Output
from veilstat.sdc.anonymize.draft import SourceTable
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.release import release
from veilstat.sdc.files import excel
from veilstat.sdc.files.formats import WRITERS
from veilstat.sdc.files.labelled import LabelledColumn

pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")

COLUMNS = {
    "n": [-3, 2**40, None],
    "small": [1, None, 3],
    "x": [0.1, None, -2.5e20],
    "yes": [True, False, None],
    "day": [date(1905, 2, 28), None, date(2021, 12, 31)],
    "at": [datetime(1959, 12, 31, 23, 59, 59), datetime(2021, 3, 4, 5, 6, 7), None],
    "text": ["=1+1", "Köln 東京", None],
}
WATER = {"1": "tap", "2": "well", "3": "river", "4": "lake", "7": "the palace's spring"}


def written(kind, columns):
    table = pa.table(columns)
    return WRITERS[kind][1]([LabelledColumn(name, table[name]) for name in table.column_names])


def read(kind, content, folder):
    """The cells by column, with None for a missing one."""
    if kind == "parquet":
        return pq.read_table(pa.BufferReader(content)).to_pydict()
    if kind == "excel":
        header, *rows = (
            CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0).to_python()
        )
        frame = pd.DataFrame(rows, columns=header, dtype=object)
    elif kind == "stata":
        frame = pd.read_stata(io.BytesIO(content), convert_categoricals=False)
    else:
        (folder / "file").write_bytes(content)
        frame, _ = pyreadstat.read_sav(folder / "file")
    return {name: [None if pd.isna(c) or c == "" else c for c in frame[name]] for name in frame}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_type_comes_back_with_its_missing_cells(kind, tmp_path):
    file = written(kind, COLUMNS)
    found = read(kind, file.content, tmp_path)
    if kind == "stata":  # pandas has no type for dates
        found["day"] = [day and day.date() for day in found["day"]]
    assert found == COLUMNS
    assert not file.notes


@pytest.mark.parametrize("kind", ["excel", "spss", "stata"])
def test_what_a_format_would_round_is_written_as_text(kind, tmp_path):
    file = written(
        kind,
        {
            "id": [2**53 + 1],
            "x": [float("inf")],
            "prose": ["é" * 3000],
            "no": pa.array([None], pa.int64()),
        },
    )
    expected = {"id": [str(2**53 + 1)], "x": ["inf"], "prose": ["é" * 3000], "no": [None]}
    assert read(kind, file.content, tmp_path) == expected
    assert len(file.notes) == 2


def test_text_stays_text_in_excel_and_nothing_is_cut_off(tmp_path, monkeypatch):
    cells = {"=A1": ["#N/A", "a\x01b", "_x0041_", "007"], "old": [date(1850, 1, 1)] * 4}
    found = read("excel", written("excel", cells).content, tmp_path)
    assert found == cells | {"old": ["1850-01-01"] * 4}
    with pytest.raises(InvalidRequest, match="longer text"):
        written("excel", {"a": ["x" * 40_000]})
    monkeypatch.setattr(excel, "MAX_ROWS", 3)
    with pytest.raises(InvalidRequest, match="holds 3 rows"):
        written("excel", cells)


@pytest.mark.parametrize("kind", ["spss", "stata"])
def test_names_are_made_valid_and_stay_apart(kind, tmp_path):
    names = [
        "net income",
        "net_income",
        "2020",
        "with",
        "größe",
        "a" * 70,
        "a" * 71,
        "Sex",
        "sex",
        "_",
    ]
    file = written(kind, {name: [at] for at, name in enumerate(names)})
    found = read(kind, file.content, tmp_path)
    assert [*found.values()] == [[at] for at in range(len(names))]
    assert [*found][:5] == ["net_income_2", "net_income", "v_2020", "v_with", "größe"]
    assert "'net income' is called 'net_income_2'" in file.notes[0]


def released(folder, water, *steps):
    """A file of ten households, of which only the last has the spring."""
    table = pa.table(
        {
            "id": range(10),
            "water": water,
            "born": [date(2000, 1, 1)] * 7 + [date(1990, 1, d) for d in (1, 2, 3)],
        }
    )
    about = {"role": "quasi_identifier", "scale": "category", "label": "Source of water"}
    kind = "text" if isinstance(water[0], str) else "integer"
    described = Description(
        columns=[DescribedColumn(name="water", type=kind, value_labels=WATER, **about)]
    )
    source = SourceTable("homes", 1, table, keys={"default": bytes(32)}, description=described)
    recipe = Recipe(steps=steps, keep=["id"], formats=[*WRITERS])
    release(source, recipe, Output(folder, lambda *_: None))


def labelled(path):
    frame, about = (pyreadstat.read_sav if path.suffix == ".sav" else pyreadstat.read_dta)(path)
    cells = [None if pd.isna(cell) else cell for cell in frame.sort_values("id")["water"]]
    return cells, about.variable_value_labels.get("water"), about.column_names_to_labels["water"]


CODES = [1, 1, 1, 2, 2, 2, 2, 3, 4, 7]


@pytest.mark.parametrize("water", [CODES, [WATER[str(code)] for code in CODES]])
def test_a_suppressed_cell_is_missing_and_its_label_is_in_no_file(tmp_path, water):
    released(tmp_path, water, {"method": "suppress", "columns": ["water", "born"], "k": 3})
    for name in ("data.sav", "data.dta"):
        expected = [*CODES[:7], None, None, None], {1: "tap", 2: "well"}, "Source of water"
        assert labelled(tmp_path / name) == expected
    table = pq.read_table(tmp_path / "data.parquet").sort_by("id")
    assert table["water"].to_pylist() == [*water[:7], None, None, None]
    assert table["born"].to_pylist() == [date(2000, 1, 1)] * 7 + [None] * 3
    assert json.loads(table.field("water").metadata[b"value_labels"]) == {"1": "tap", "2": "well"}
    assert CalamineWorkbook.from_path(tmp_path / "data.xlsx").get_sheet_by_name(
        "labels"
    ).to_python()[1:] == [
        ["water", "", "Source of water"],
        ["water", "1", "tap"],
        ["water", "2", "well"],
    ]
    assert (tmp_path / "data.csv").read_text().count("*") == 6
    assert not any(b"palace" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("new", "code", "label"),
    [("3", 3, "river / lake / the palace's spring"), ("other", 8, "other")],
)
def test_a_merged_category_has_a_true_label(tmp_path, new, code, label):
    released(
        tmp_path,
        CODES,
        {"method": "merge_categories", "columns": ["water"], "groups": {new: [3, 4, 7]}},
    )
    for name in ("data.sav", "data.dta"):
        cells, labels, _ = labelled(tmp_path / name)
        assert (cells, labels) == ([*CODES[:7], *[code] * 3], {1: "tap", 2: "well", code: label})


def test_a_replaced_column_has_no_value_labels_and_each_part_has_its_files(tmp_path):
    apart = {"method": "decompose", "tables": {"dates": ["born"]}}
    released(tmp_path, CODES, {"method": "pseudonymize", "columns": ["water"]}, apart)
    assert labelled(tmp_path / "data.sav")[1] is None
    assert pq.read_table(tmp_path / "table-dates.parquet").column_names == ["record_id", "born"]
