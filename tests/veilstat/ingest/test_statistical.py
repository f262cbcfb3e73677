from datetime import date, datetime
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest

DAY, MOMENT = date(2020, 1, 1), datetime(2020, 1, 1, 10, 0, 0, 250_000)
STATA_MOMENT = 1_893_492_000_250
SPSS_DAY = (DAY - date(1582, 10, 14)).days * 86_400
STATA = {
    **dict.fromkeys(["%td", "%tdDD/NN/CCYY", "%-tdMonth_dd,_CCYY", "%d", "%dD_m_Y"], (21_915, DAY)),
    **dict.fromkeys(["%tc", "%tcCCYY-NN-DD_HH:MM:SS", "%tcMon_dd"], (STATA_MOMENT, MOMENT)),
    **dict.fromkeys(["%tcHH:MM:SS", "%tcHh:MM_am", "%tcMM:SS.sss"], (91_800_000, 91_800)),
    "%tC": (STATA_MOMENT + 27_000, MOMENT),
    "%tCDDmonCCYY": (1000, datetime(1960, 1, 1, 0, 0, 1)),
    "%tdCY": (-0.5, date(1959, 12, 31)),
    "%tw": (60 * 52 + 51, date(2020, 12, 23)),
    "%twCCYY!www": (-52, date(1959, 1, 1)),
    "%tm": (60 * 12 + 1, date(2020, 2, 1)),
    "%tq": (-1, date(1959, 10, 1)),
    "%th": (121, date(2020, 7, 1)),
    **dict.fromkeys(["%ty", "%tg", "%tbsimple", "%9.0g"], (2020, 2020)),
}
SPSS = {
    **dict.fromkeys(
        ["DATE9", "ADATE10", "EDATE8", "JDATE7", "SDATE10", "QYR8", "MOYR8", "WKYR10"],
        (SPSS_DAY, DAY),
    ),
    **dict.fromkeys(["DATETIME23.2", "YMDHMS22.2"], (SPSS_DAY + 36_000.25, MOMENT)),
    **dict.fromkeys(["TIME8", "DTIME11", "MTIME8"], (91_800, 91_800)),
    "TIME11.2": (-0.25, -0.25),
    **dict.fromkeys(["WKDAY9", "MONTH9", "F8.2"], (3, 3)),
}
SAS = {
    **dict.fromkeys(
        ["DATE9.", "YYMMDD10.", "DDMMYYP10.", "E8601DA.", "YEAR4.", "NLDATEW.", "DEUDFDD."],
        (21_915, DAY),
    ),
    **dict.fromkeys(
        ["DATETIME22.2", "DTDATE9.", "E8601DN.", "B8601DZ.", "NLDATM."], (1_893_492_000.25, MOMENT)
    ),
    **dict.fromkeys(["TIME8.", "HHMM5.", "TOD8.", "E8601TM."], (91_800, 91_800)),
    **dict.fromkeys(["BEST12.", "COMMA9.", "AGEGROUP."], (3, 3)),
}
SAVED = Path(__file__).with_name("saved")
FRAME = {
    "id": (1, 2, 3),
    "size": (1.5, None, None),
    "town": ("Köln", None, "Zürich"),
    "day": (date(2021, 4, 3), None, date(1900, 1, 1)),
    "at": (datetime(2021, 4, 3, 10), None, datetime(1969, 1, 1)),
}


def columns(result):
    return dict(zip(result.types, zip(*result.rows, strict=True), strict=True))


def saved(write, folder, stored):
    """A column for each display format, with its number and a missing value."""
    frame = pd.DataFrame({f"v{n}": [value, None] for n, value in enumerate(stored.values())})
    write(frame, folder / "saved", variable_format=dict(zip(frame, stored, strict=True)))
    return folder / "saved"


@pytest.mark.parametrize(
    ("write", "formats"),
    [(pyreadstat.write_dta, STATA), (pyreadstat.write_sav, SPSS), (pyreadstat.write_xport, SAS)],
)
def test_every_display_format_of_time_is_read(read, tmp_path, write, formats):
    result = read(saved(write, tmp_path, {name: stored for name, (stored, _) in formats.items()}))
    values, missing = result.rows
    assert {name: repr(value) for name, value in zip(formats, values, strict=True)} == {
        name: repr(value) for name, (_, value) in formats.items()
    }
    assert set(missing) == {None}
    assert "were read as seconds" in result.notes


def test_a_dataset_that_holds_day_numbers_and_clocks_takes_more_of_them(read, tmp_path):
    file = saved(pyreadstat.write_dta, tmp_path, {"%tdDD/NN/CCYY": 21_915, "%tcHH:MM": 36_000_000})
    expected = [Column("v0", ColumnType.INTEGER), Column("v1", ColumnType.TEXT)]
    assert read(file, expected=expected).rows == [(21_915, "10:00:00"), (None, None)]


def test_a_date_out_of_range_is_refused_with_its_row(read, tmp_path):
    with pytest.raises(InvalidRequest, match=r"'v0' has a date outside .* row 1, stored as 9000"):
        read(saved(pyreadstat.write_sav, tmp_path, {"DATE11": 9e12}))


def test_a_stata_float_is_read_by_its_digits(read, tmp_path):
    prices = pd.DataFrame({"price": pd.array([19.99, 0.1, None], "float32")})
    prices.to_stata(tmp_path / "saved", write_index=False)
    assert read(tmp_path / "saved").cells == [19.99, 0.1, None]


def test_a_sas_file_is_read(read, parse_here):
    assert columns(read(SAVED / "frame.sas7bdat.xz")) == FRAME


def test_a_portable_file_is_read_with_its_dates_and_digits(read, parse_here, tmp_path):
    frame = pd.DataFrame({"DAY": [SPSS_DAY, None], "PRICE": [19.99, 0.007]})
    pyreadstat.write_por(frame, tmp_path / "saved", variable_format={"DAY": "DATE11"})
    assert read(tmp_path / "saved").rows == [(DAY, 19.99), (None, 0.007)]


def test_a_portable_file_does_not_lose_its_accents_unnoticed(read, parse_here, tmp_path):
    pyreadstat.write_por(pd.DataFrame({"TOWN": ["Koln"]}), tmp_path / "saved")
    with pytest.raises(InvalidRequest, match=r"'TOWN' .* have letters"):
        read((tmp_path / "saved").read_bytes().replace(b"Koln", b"K\xf6ln"))


def test_a_transport_file_that_would_be_misread_is_refused(read, parse_here, tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"town": ["Ulm"] * 99}), tmp_path / "saved")
    content = (tmp_path / "saved").read_bytes()
    legacy = content.replace(b"Ulm", "Hål".encode("cp1252"))
    causes = {content[:-90]: "cut short", content + content[240:]: "several", legacy: "`encoding`"}
    for faulty, cause in causes.items():
        with pytest.raises(InvalidRequest, match=cause):
            read(faulty)
    assert set(read(legacy, encoding="windows-1252").cells) == {"Hål"}


def test_an_r_data_frame_is_read_as_r_shows_it(read):
    result = read(SAVED / "frame.rds")
    assert columns(result) == FRAME | {
        "row_name": ("a", "b", "c"),
        "local": (datetime(2021, 4, 3, 8, 0, 0, 250_000), None, None),
        "voted": (True, None, False),
        "dose": ("20", None, "10"),
        "stay": (5400, None, 7200),
        "long": (2**53 + 1, None, -1),
        "number_text": ("1e+05", None, "0.3"),
        "integer_text": ("100000", None, "3"),
        "sex": ("man", "woman", None),
    }
    assert result.table.labels["sex"].label == "Sex"


def test_a_factor_of_numbers_gives_its_levels_and_not_their_positions(read, parse_here):
    assert columns(read(SAVED / "frame.rds", types={"dose": "integer"}))["dose"] == (20, None, 10)


def test_an_r_column_that_is_no_vector_is_named(read, parse_here):
    with pytest.raises(InvalidRequest, match="'pair' is not a plain vector"):
        read(SAVED / "matrix.rds")
