"""Public tables, as they are and saved again. pandas is the independent reader."""

import json

import pandas as pd
import pyreadstat
import pytest

pytestmark = pytest.mark.slow

OPTIONS = {
    "adult.csv": {},
    "acs_national2019.csv": {"missing": ["N"]},
    "casc_census.csv": {},
    "casc_eia.csv": {},
    "casc_tarragona.csv": {},
    "eusilcS.csv": {},
    "testdata.csv": {},
    "gowalla_nyc.tsv.gz": {"names": ["user", "at", "latitude", "longitude", "venue"]},
}
TYPES = {"Int64": "integer", "Float64": "number", "string": "text", "datetime64[us]": "timestamp"}


def by_pandas(reference, name, rows=None):
    options = OPTIONS[name]
    frame = pd.read_csv(
        reference / "data" / name,
        sep="\t" if ".tsv" in name else ",",
        names=options.get("names"),
        na_values=options.get("missing"),
        nrows=rows,
        dtype_backend="numpy_nullable",
    )
    if "at" in frame:
        frame["at"] = pd.to_datetime(frame["at"]).dt.tz_localize(None)
    return frame


def rows_of(frame):
    return list(frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))


@pytest.mark.parametrize("name", OPTIONS)
def test_a_public_table_loads_with_the_right_types(read, reference, name):
    frame, result = by_pandas(reference, name), read(reference / "data" / name, **OPTIONS[name])
    assert result.types == {column: TYPES[str(kind)] for column, kind in frame.dtypes.items()}
    assert len(result.rows) == len(frame)
    assert result.rows[::20] == rows_of(frame[::20])


@pytest.fixture(scope="module")
def every_column(reference):
    """The first rows of all tables, side by side."""
    frame = pd.concat([by_pandas(reference, name, rows=100) for name in OPTIONS], axis=1)
    return frame.set_axis([f"v{n}" for n in range(frame.shape[1])], axis=1)


def plain(frame):
    return pd.DataFrame(rows_of(frame), columns=frame.columns)


SAVERS = {
    "german": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S", encoding="cp1252"
    ),
    "american": lambda frame, path: frame.to_csv(
        path, index=False, sep="\t", date_format="%m/%d/%Y %I:%M:%S %p", encoding="utf-16"
    ),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "json lines": lambda frame, path: path.write_text(
        "".join(
            json.dumps(dict(zip(frame, row, strict=True)), default=str) + "\n"
            for row in rows_of(frame)
        )
    ),
    "excel": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "spss": lambda frame, path: pyreadstat.write_sav(plain(frame), path),
    "stata": lambda frame, path: pyreadstat.write_dta(plain(frame), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_public_tables_are_the_same_in_other_formats_and_locales(
    read, every_column, tmp_path, name
):
    SAVERS[name](every_column, path := tmp_path / "saved.xlsx")
    for row, expected in zip(read(path).rows, rows_of(every_column), strict=True):
        if name == "excel":  # it keeps 16 digits
            expected = tuple(float(f"{v:.16g}") if isinstance(v, float) else v for v in expected)
        assert row == expected
