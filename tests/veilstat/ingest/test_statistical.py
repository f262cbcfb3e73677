from datetime import date, datetime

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


def saved(write, folder, stored):
    """A column for each display format, with its number and a missing value."""
    frame = pd.DataFrame({f"v{n}": [value, None] for n, value in enumerate(stored.values())})
    write(frame, folder / "saved", variable_format=dict(zip(frame, stored, strict=True)))
    return folder / "saved"


@pytest.mark.parametrize(
    ("write", "formats"), [(pyreadstat.write_dta, STATA), (pyreadstat.write_sav, SPSS)]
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
