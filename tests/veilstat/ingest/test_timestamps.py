from datetime import date, datetime, time

import pandas as pd
import pyreadstat
import pytest

from tests.support.service import unique_name
from veilstat.core.errors import InvalidRequest

AT = {"at": ["day", "Time"]}
MOMENT = datetime(2021, 4, 23, 22, 15)
PLT = (
    "Geolife trajectory\r\nWGS 84\r\nAltitude is in Feet\r\nReserved 3\r\n"
    "0,2,255,My Track,0,0,2,8421376\r\n0\r\n"
    "39.5,116.25,0,492,44309.927,2021-04-23,22:15:00\r\n"
    "40,116.5,0,-777,44309.928,2021-04-23,22:16:00\r\n"
)


@pytest.mark.parametrize(
    "row",
    [
        "2021-04-23,22:15",
        "23.04.21, 22:15:00 ",
        "4/23/2021,10:15 PM",
        "20210423,2215",
        "20210423,221500",
        "2021-04-24,00:15:00+02:00",
        "2021-04-23 00:00:00,1899-12-30 22:15:00",
    ],
)
def test_a_date_and_a_time_make_a_timestamp(read, row):
    assert read(f"day,time\n{row}\n", timestamps=AT).rows[0][2] == MOMENT


def test_a_timestamp_is_missing_where_either_part_is(read):
    text = "day,time\n2021-04-23,\n2021-04-23,NA\n2021-04-23,99:99\n,22:15\n"
    result = read(text, timestamps=AT, missing={"time": ["99:99"]})
    assert [row[2] for row in result.rows] == [None] * 4
    assert result.cells[:3] == [date(2021, 4, 23)] * 3


@pytest.mark.parametrize("kind", ["excel", "parquet", "spss"])
def test_stored_dates_and_times_make_a_timestamp(read, tmp_path, kind):
    frame = pd.DataFrame({"day": [date(2021, 4, 23)], "time": [time(22, 15)]})
    {
        "excel": lambda path: frame.to_excel(path, index=False),
        "parquet": frame.to_parquet,
        "spss": lambda path: pyreadstat.write_sav(frame, path),
    }[kind](path := tmp_path / "saved.xlsx")
    assert read(path, timestamps=AT).rows == [(date(2021, 4, 23), "22:15:00", MOMENT)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("day,time\n2021-04-23,25:00\n", "'at' must be .* '2021-04-23 25:00' in row 1"),
        ("day,time\n2021-04-23 09:00,10:00\n", "'at' must be of type timestamp"),
        ("day,time\n03/04/2021,10:00\n", "date_order"),
        ("day,hour\n2021-04-23,10:00\n", "'Time'"),
        ("day,time,at\n2021-04-23,10:00,x\n", "has a column 'at' already"),
    ],
)
def test_parts_that_make_no_timestamp_are_refused(read, text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(text, timestamps=AT)


def test_later_files_get_the_timestamp_too(curator, tmp_path):
    (file := tmp_path / "visits.csv").write_text("day,time\n2021-04-23,22:15\n")
    name = unique_name("visits")
    curator.cli("datasets", "upload", name, file, "--timestamp", "at=day,time")
    file.write_text("time,day\n08:00,2021-04-24\n")
    curator.datasets.add_version(name, file, mode="append")
    [at] = curator.datasets.profile(name, columns=["at"])["columns"]
    assert (at["min"][:16], at["max"][:16]) == ("2021-04-23T22:15", "2021-04-24T08:00")


def test_a_geolife_file_is_a_table_of_points(read):
    result = read(PLT)
    assert [*result.types] == ["latitude", "longitude", "altitude_feet", "time"]
    assert result.rows == [
        (39.5, 116.25, 492, MOMENT),
        (40, 116.5, None, MOMENT.replace(minute=16)),
    ]


def test_unix_times_are_pointed_out(read):
    assert "'seen_at' look like Unix times" in read("id,seen_at\n1600000000,1600000000\n").notes
