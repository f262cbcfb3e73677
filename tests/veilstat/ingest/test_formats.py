"""Compressed files, and the formats other than delimited text."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from math import inf, nan

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.core.reports.safe_csv import write_csv
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.statistical import rewrite_as_parquet

TYPES = {"id": "integer", "zip": "text", "weight": "number", "born": "date", "seen": "timestamp"}
ROWS = [
    (1, "01067", 1.234, date(1955, 4, 3), datetime(2021, 4, 3, 10, 15)),
    (2, "Łódź", None, None, datetime(2021, 12, 25)),
    (3, None, 20.0, date(2001, 12, 25), None),
]
TABLE = pa.table(dict(zip(TYPES, zip(*ROWS, strict=True), strict=True)))
CSV = TABLE.to_pandas().to_csv(index=False).encode()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def statistical(write, path, frame, **details):
    write(frame, path / "saved", **details)
    return (path / "saved").read_bytes()


SAVED = {
    "gzip": lambda _: gzip.compress(CSV),
    "bzip2": lambda _: bz2.compress(CSV),
    "xz": lambda _: lzma.compress(CSV),
    "zip": lambda _: zipped(table=CSV),
    "parquet": lambda _: parquet(TABLE),
    "json lines": lambda _: (
        "\ufeff" + "".join(json.dumps(row, default=str) + "\r\n" for row in TABLE.to_pylist())
    ),
    "json array": lambda _: json.dumps(TABLE.to_pylist(), default=str, indent=2),
    "excel": lambda _: workbook(about=[["A survey"], ["of three"]], data=[[*TYPES], *ROWS]),
    "spss": lambda path: statistical(pyreadstat.write_sav, path, TABLE.to_pandas()),
    "stata": lambda path: statistical(pyreadstat.write_dta, path, TABLE.to_pandas()),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_each_format_gives_the_same_table(read, tmp_path, save):
    result = read(save(tmp_path))
    assert (result.types, result.rows) == (TYPES, ROWS)


@pytest.mark.parametrize("name", ["gzip", "bzip2", "xz", "zip", "parquet", "json lines"])
def test_a_file_that_was_cut_short_is_refused(read, tmp_path, name):
    with pytest.raises(InvalidRequest, match=r"damaged|cut short"):
        read(SAVED[name](tmp_path)[:-30])


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped(table=content)])
def test_a_file_that_unpacks_past_the_limit_is_refused(read, pack):
    with pytest.raises(TooLarge, match="limit of 100,000 bytes"):
        read(pack(b"a\n" + b"1\n" * 60_000), limits={"max_decompressed_size": 100_000})


def test_a_csv_file_that_veilstat_wrote_loads_as_the_same_table(read, tmp_path):
    texts = ["=1+1", "+49 30 1234", "-x", "@home", "a;=b()", "it's", "'quoted'", "*", "-", None]
    table = pa.table({"=name": texts, "n": [n / 4 - 1 for n in range(9)] + [None]})
    table = table.append_column("whole", pa.array([1.0] * 9 + [None]))
    write_csv(table, tmp_path / "safe.csv")
    result = read(tmp_path / "safe.csv")
    assert result.types["whole"] == "number"
    assert [dict(zip(result.types, row, strict=True)) for row in result.rows] == table.to_pylist()


class TestWorkbooks:
    def test_several_tables_need_the_name_of_a_sheet(self, read):
        book = workbook(men=[["a", "b"], [1, 2]], women=[["a", "b"], [3, 4]])
        with pytest.raises(InvalidRequest, match=r"'men', 'women'.*`sheet`"):
            read(book)
        assert read(book, sheet="women").rows == [(3, 4)]

    def test_numbers_keep_their_value_beside_numbers_typed_as_text(self, read):
        rows = [
            [],
            [None, "Survey"],
            [],
            [None, "x", "mixed"],
            [None, 1.234, 2.5],
            [None, "2,5", "a"],
        ]
        result = read(workbook(data=[*rows, [], [None, "Source: us"]]))
        assert result.rows == [(1.234, "2.5"), (2.5, "a")]
        assert "'Survey'" in result.notes
        assert "'Source: us'" in result.notes

    def test_errors_and_formulas_without_a_result_are_reported(self, read):
        result = read(workbook(data=[["a", "b"], [1, "#DIV/0!"], [2, "=A3*2"], [3, 6]]))
        assert result.rows == [(1, None), (2, None), (3, 6)]
        assert "#DIV/0!" in result.notes
        assert "without a saved result" in result.notes

    def test_one_that_needs_too_much_memory_does_not_end_this_process(self, read):
        book, file = openpyxl.Workbook(), io.BytesIO()
        book.active["A1"] = book.active["ALL100000"] = "far apart"
        book.save(file)
        with pytest.raises(InvalidRequest, match=r"more than 1\.0GiB"):
            read(file.getvalue(), limits={"job_memory": 2**30})


class TestParquet:
    def test_every_type_has_a_faithful_place(self, read):
        vienna = timezone(timedelta(hours=2))
        columns = {
            "single": (pa.array([0.1, nan], pa.float32()), [0.1, None]),
            "double": (pa.array([-0.0, inf]), [0.0, inf]),
            "not a number": (pa.array([1.0, nan]), [1.0, None]),
            "not in the statistics": (pa.array([0.0, nan]), [0.0, None]),
            "decimal": (pa.array([Decimal("1.10"), None]), [1.1, None]),
            "unsigned": (pa.array([2**64 - 1, 1], pa.uint64()), [str(2**64 - 1), "1"]),
            "digits": (pa.array(["12", " 13"]), ["12", "13"]),
            "DIGITS": (pa.array(["a", ""]).dictionary_encode(), ["a", None]),
            "list": (pa.array([[1, 2], None]), ["[1,2]", None]),
            "record": (pa.array([{"a": 1}, None]), ['{"a":1}', None]),
            "bytes": (pa.array(["é".encode(), b"\xff"]), ["é", r"\xFF"]),
            "zoned": (
                pa.array([datetime(2021, 4, 3, 12, tzinfo=vienna), None]),
                [datetime(2021, 4, 3, 10), None],
            ),
        }
        result = read(parquet(pa.table({name: cells for name, (cells, _) in columns.items()})))
        assert [*result.types] == [*columns]
        assert repr([*zip(*result.rows, strict=True)]) == repr(
            [tuple(values) for _, values in columns.values()]
        )

    def test_options_apply_as_they_do_to_text(self, read):
        table = pa.table({"a": [1.234, -99.0], "b": ["N", "7"], "c": [1.0, 2.0], "d": [1.5, 2.0]})
        options = {"missing": ["-99", "N"], "types": {"c": "integer", "d": "text"}, "decimal": ","}
        assert read(parquet(table), **options).rows == [
            (1.234, None, 1, "1.5"),
            (None, 7, 2, "2.0"),
        ]

    def test_text_that_spells_dates_is_read_with_its_order(self, read):
        table = pa.table({"a": ["25/12/2021 00:00", "03/04/2021"] * 20})
        assert read(parquet(table)).cells[1] == datetime(2021, 4, 3)

    def test_a_fraction_is_not_rounded_into_a_column_of_integers(self, read):
        with pytest.raises(InvalidRequest, match=r"'1\.5' in row 2"):
            read(parquet(pa.table({"a": [1, 1.5]})), expected=[Column("a", ColumnType.INTEGER)])

    def test_a_date_past_the_year_9999_is_refused(self, read):
        with pytest.raises(InvalidRequest, match="years 1 to 9999"):
            read(parquet(pa.table({"a": pa.array([3_000_000], pa.date32())})))


def test_a_workbook_is_read_though_its_archive_disagrees_on_times(read):
    content = bytearray(workbook(data=[["a", "b"], [1, 2]]))
    for entry in zipfile.ZipFile(io.BytesIO(content)).infolist():
        content[entry.header_offset + 10 : entry.header_offset + 14] = bytes(4)
    assert read(bytes(content)).rows == [(1, 2)]


def test_a_sound_parquet_file_is_not_called_damaged(read, tmp_path):
    prices = pa.table({"a": pa.array([Decimal("1.5")], pa.decimal128(7, 2))})
    pq.write_table(prices, tmp_path / "split", use_byte_stream_split=True, use_dictionary=False)
    with pytest.raises(InvalidRequest, match="BYTE_STREAM_SPLIT"):
        read(tmp_path / "split")
    far = pa.table({"a": pa.array([2**45], pa.timestamp("s"))})
    pq.write_table(far, tmp_path / "far", use_deprecated_int96_timestamps=True)
    with pytest.raises(InvalidRequest, match="outside the years"):
        read(tmp_path / "far")


class TestJson:
    def test_a_key_counts_wherever_it_first_appears(self, read):
        result = read('{"b": 1, "zip": "123"}\n' * 30_000 + '{"a/~": [1], "b": 2.5}\n')
        assert result.types == {"b": "number", "zip": "text", "a/~": "text"}
        assert result.rows[-1] == (2.5, None, "[1]")
        assert "stores the numbers in 'zip' as text" in result.notes

    @pytest.mark.parametrize(
        ("line", "message"), [("[1]", "not an object"), ('{"a": 1, "a": 2}', "a key twice")]
    )
    def test_a_record_that_is_not_a_row_is_refused(self, read, line, message):
        with pytest.raises(InvalidRequest, match=message):
            read('{"a": 1}\n' + line)


def test_labels_replace_codes_where_every_code_has_one(read, tmp_path):
    file = statistical(
        pyreadstat.write_sav,
        tmp_path,
        pd.DataFrame({"sex": [1, 2, 9], "age": [30, 90, 41]}),
        variable_value_labels={"sex": {1: "male", 2: "female"}, "age": {90: "90 and over"}},
        missing_ranges={"sex": [9]},
    )
    result = read(file)
    assert result.rows == [("male", 30), ("female", 90), (None, 41)]
    assert "declares missing were read as missing in 'sex'" in result.notes
    codes = ReadOptions(value_labels=False)
    rewrite_as_parquet(tmp_path / "saved", tmp_path / "codes", "spss", codes, {})
    assert read(tmp_path / "codes").cells == [1, 2, None]
