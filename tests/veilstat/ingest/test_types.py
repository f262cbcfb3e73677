"""How the spelling of cells becomes a column's type and values."""

from datetime import date, datetime
from math import copysign, inf

import pytest

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest

LATE = 50_000


def column(*cells, separator=";"):
    return "".join(f"{cell}{separator}{n or 'n'}\n" for n, cell in enumerate(["x", *cells]))


def side_by_side(columns):
    """One file for many cases, since each file costs a database."""
    rows = [columns, *zip(*(cells for cells, _ in columns.values()), strict=True)]
    return "".join("\t".join(row) + "\n" for row in rows)


def assert_columns(result, columns):
    found = dict(zip(result.types, zip(*result.rows, strict=True), strict=True))
    assert repr(found) == repr({name: tuple(values) for name, (_, values) in columns.items()})


def test_numbers_are_read_in_each_locale(read):
    columns = {
        "german": (["1,5", "1.234,5"], [1.5, 1234.5]),
        "grouped beside a comma": (["1.234", "0,5"], [1234.0, 0.5]),
        "english": (["1,234.5", "-.25"], [1234.5, -0.25]),
        "french": (["1\u202f234,5", "12\u00a0000"], [1234.5, 12000.0]),
        "swiss": (["1'234.50", "7"], [1234.5, 7.0]),
        "millions": (["1.234.567", "12"], [1234567, 12]),
        "spaced": (["1 234", " 5 "], [1234, 5]),
        "minus": (["−3", "+4"], [-3, 4]),
        "exponent": (["1.5E-3", "2e3"], [0.0015, 2000.0]),
        "from r": (["1e+05", "99999"], [100000, 99999]),
        "infinite": (["Inf", "-inf"], [inf, -inf]),
        "zero": (["-0.0", "-0"], [0.0, 0.0]),
        "largest": (["9223372036854775807", "-9223372036854775808"], [2**63 - 1, -(2**63)]),
        "truth": (["TRUE", "false"], [True, False]),
        "german truth": (["WAHR", "FALSCH"], [True, False]),
    }
    result = read(side_by_side(columns))
    assert_columns(result, columns)
    assert copysign(1, result.rows[0][list(columns).index("zero")]) == 1


def test_a_column_stays_text_if_a_number_would_lose_something(read):
    texts = [
        ["00123", "45678"],
        ["+4915112345678", "+4915112345679"],
        ["9223372036854775808", "1"],
        ["9007199254740993", "0.5"],
        ["1e999", "1.5"],
        ["1_000", "0x1F"],
        ["1,5", "2.5"],
        ["1.2.10", "3.4.11"],
        ["yes", "no"],
        ["2021-02-30", "2021-02-01"],
        ["0000-01-01", "2021-02-01"],
        ["2021-02-01 10:00 CET", "2021-02-01 10:00"],
    ]
    columns = {f"c{n}": (cells, cells) for n, cells in enumerate(texts)}
    assert_columns(read(side_by_side(columns)), columns)


def test_dates_and_times_are_read_in_each_spelling(read):
    days = [date(2021, 4, 3), date(2021, 12, 25)]
    times = [datetime(2021, 4, 3, 10, 15), datetime(2021, 12, 25, 0, 5)]
    columns = {
        "iso": (["2021-04-03", "2021/12/25"], days),
        "day first": (["3/4/2021", "25/12/2021"], days),
        "month first": (["4/3/2021", "12/25/2021"], days),
        "short": (["03.04.21", "25.12.21"], days),
        "czech": (["3. 4. 2021", "25. 12. 2021"], days),
        "names": (["3 Apr 2021", "December 25, 2021"], days),
        "excel": (["03-Apr-21", "25-Dec-21"], days),
        "stata": (["03apr2021", "25DEC2021"], days),
        "last century": (["31/12/55", "30/12/39"], [date(1955, 12, 31), date(2039, 12, 30)]),
        "german": (["03.04.2021 10:15", "25.12.2021 00:05"], times),
        "american": (["4/3/21 10:15 AM", "12/25/21 12:05:00 am"], times),
        "offsets": (["2021-04-03T12:45:00+02:30", "2021-12-24 19:05-0500"], times),
        "utc": (["2021-04-03T10:15:00Z", "2021-12-25 00:05:00 UTC"], times),
        "fractions": (
            ["2021-04-03 10:15:00,25", "2021-12-25"],
            [datetime(2021, 4, 3, 10, 15, 0, 250_000), datetime(2021, 12, 25)],
        ),
    }
    result = read(side_by_side(columns))
    assert_columns(result, columns)
    assert "Two-digit years were read as 1940 to 2039" in result.notes


def test_a_point_beside_decimal_commas_marks_thousands(read):
    result = read("people;share\n1.234;0,5\n12;1,25\n")
    assert result.rows == [(1234, 0.5), (12, 1.25)]
    assert result.table.reading.decimal == ","


def test_a_point_in_a_comma_separated_file_is_a_decimal_point(read):
    assert read(column("1.234", "5.678", separator=",")).cells == [1.234, 5.678]


def test_a_dotted_date_with_a_full_year_has_the_day_first(read):
    assert read(column("03.04.2021 10:15")).cells == [datetime(2021, 4, 3, 10, 15)]


def test_other_columns_settle_the_order_of_a_date(read):
    assert read("a,b\n03/04/2021,12/25/2021\n").cells == [date(2021, 3, 4)]


@pytest.mark.parametrize(
    ("cells", "option", "setting", "value"),
    [
        (["1.234", "7"], "decimal", ",", 1234),
        (["1,234", "7"], "decimal", ",", 1.234),
        (["03.04.21"], "date_order", "dmy", date(2021, 4, 3)),
        (["03/04/2021"], "date_order", "mdy", date(2021, 3, 4)),
        (["21/04/03", "21/12/25"], "date_order", "ymd", date(2021, 4, 3)),
    ],
)
def test_an_ambiguous_column_is_refused_with_the_option_that_settles_it(
    read, cells, option, setting, value
):
    with pytest.raises(InvalidRequest, match=f"'{cells[0]}' in column 'x'.*`{option}`"):
        read(column(*cells))
    assert read(column(*cells), **{option: setting}).cells[0] == value


def test_a_cell_far_down_the_file_still_decides_its_column(read):
    early = "123;1;03.04.21;1.234;;5;2021-01-01;N\n"
    late = "00123;2,5;25.12.21;1,5;7;NA;2021-01-01 10:00;4\n"
    result = read("code;amount;day;weight;sparse;age;at;rare\n" + early * LATE + late)
    assert result.rows[0] == (
        "123", 1.0, date(2021, 4, 3), 1234.0, None, 5, datetime(2021, 1, 1), "N",
    )  # fmt: skip
    assert result.rows[-1] == (
        "00123", 2.5, date(2021, 12, 25), 1.5, 7, None, datetime(2021, 1, 1, 10), "4",
    )  # fmt: skip
    assert "codes such as '00123'" in result.notes
    assert "'rare' is text, but would be numbers without 'N' (50,000 cells)" in result.notes


@pytest.mark.parametrize(
    "odd",
    ['"-12", -0.0,', "007,00.5,a", "1.5,NaN,a", "9007199254740993,inf,a", "0x1F,1e999, a ", ",,"],
)
def test_an_odd_row_is_read_far_down_as_it_is_at_the_top(read, odd):
    rows = "1,0.5,a\n" * 7000
    first, last = read(f"n,x,t\n{odd}\n{rows}"), read(f"n,x,t\n{rows}{odd}\n")
    assert (first.types, {*map(repr, first.rows)}) == (last.types, {*map(repr, last.rows)})


def test_a_late_thousand_is_not_taken_for_one(read):
    assert read("n;m\n" + "1;2\n" * 11_000 + "1.000;0,5\n").cells[-1] == 1000


def test_the_usual_markers_are_missing_among_numbers_and_text_among_text(read):
    result = read("age,country\n31,NA\nNA,DE\n#N/A,FR\n")
    assert result.rows == [(31, "NA"), (None, "DE"), (None, "FR")]
    assert "'#N/A', 'NA' was read as missing in 'age'" in result.notes
    assert "'NA' was kept as text in 'country'" in result.notes


def test_codes_mean_missing_in_all_columns_or_in_named_ones(read):
    text = "a,b,c\nN,-99.0,N\n2,1.5,x\n-99,2.5,y\n"
    assert "Column 'a' is text, but would be numbers without 'N' (1 cell)" in read(text).notes
    assert read(text, missing=["N", "-99"]).rows == [
        (None, None, None),
        (2, 1.5, "x"),
        (None, 2.5, "y"),
    ]
    assert read(text, missing={"a": ["N"]}).rows[::2] == [(None, -99.0, "N"), (-99, 2.5, "y")]


def test_numbers_with_units_are_pointed_out(read):
    assert "Units, currency signs" in read(column("12 kg", "7,5 kg")).notes


def test_a_spreadsheets_day_numbers_are_pointed_out(read):
    notes = read("start_date,pay\n44299,44299\n44300,30000\n").notes
    assert "The numbers in 'start_date' look like a spreadsheet's dates" in notes


def test_declared_types_override_the_guess(read):
    types = {"a": "text", "b": "integer", "c": "number", "d": "boolean", "e": "timestamp"}
    result = read("a,b,c,d,e\n1.50,007,1,yes,2021-04-03\n2,12.0,2,0,\n", types=types)
    assert result.types == types
    assert result.rows == [
        ("1.50", 7, 1.0, True, datetime(2021, 4, 3)),
        ("2", 12, 2.0, False, None),
    ]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("integer", "1", "1.5"),
        ("integer", "1", "1.234"),
        ("integer", "1", "9223372036854775808"),
        ("number", "1.5", "many"),
        ("boolean", "true", "2"),
        ("date", "2021-01-01", "2021-01-01 10:00"),
        ("date", "2021-01-01", "0000-01-01"),
        ("timestamp", "2021-01-01", "9999-12-31 23:00-05:00"),
    ],
)
def test_a_cell_that_its_declared_type_cannot_hold_is_named(read, kind, good, bad):
    with pytest.raises(InvalidRequest, match=f"type {kind}, but has '{bad}' in row 3"):
        read(column(good, good, bad, separator=","), types={"x": kind})


@pytest.mark.parametrize("option", [{"types": {"agee": "text"}}, {"missing": {"agee": ["N"]}}])
def test_an_option_for_a_misspelt_column_is_refused(read, option):
    with pytest.raises(InvalidRequest, match="Did you mean 'age'"):
        read("age\n1\n", **option)


def test_an_option_finds_its_column_in_another_letter_case(read):
    assert read("AGE,a,A\n1,2,3\n", types={"age": "text", "A": "text"}).rows == [("1", 2, "3")]


def test_quotes_in_codes_and_names_stay_text(read):
    name, code = "a'); DROP TABLE rows; --", "') OR 1=1 --\0"
    result = read(f"{name}\tb\n1\t2\n3\t4\n", missing=[code])
    assert (result.types, result.cells) == ({name: "integer", "b": "integer"}, [1, 3])


class TestLaterBatches:
    columns = (Column("id", ColumnType.INTEGER), Column("code", ColumnType.TEXT))

    def test_are_stored_in_the_order_and_types_of_the_dataset(self, read):
        result = read("Code,id\n12,7.0\n", expected=self.columns)
        assert (result.table.columns, result.rows) == (self.columns, [(7, "12")])

    def test_of_one_column_keep_cells_that_look_like_several(self, read):
        result = read("tags\na;b\nc;d\n", expected=[Column("tags", ColumnType.TEXT)])
        assert result.cells == ["a;b", "c;d"]

    def test_need_the_same_columns(self, read):
        with pytest.raises(InvalidRequest, match="lacks 'code' and has in addition 'note'"):
            read("id,note\n1,a\n", expected=self.columns)

    def test_may_not_lose_the_zeros_of_a_code(self, read):
        with pytest.raises(InvalidRequest, match="'007' in row 1"):
            read("id,code\n007,a\n", expected=self.columns)

    def test_are_read_as_the_first_file_was(self, read):
        first = read("x;day\n1,5;25/12/2021\nN;\nTotal;9\n", missing=["N"], skip_footer=1).table
        later = read(
            "x;day\n1.234;03/04/2021\nN;\n", expected=first.columns, **first.options.model_dump()
        )
        assert later.rows == [(1234.0, date(2021, 4, 3)), (None, None)]


@pytest.mark.parametrize(
    ("cells", "code", "values"),
    [
        (["1,5", "-99,000", "-9,9e1", "-99"], "-99", [1.5, None, None, None]),
        (["1,5", "-9,50"], "-9.5", [1.5, None]),
        (["1", "-99"], "-99.0", [1, None]),
        (["1.5", "-99,000"], "-99", [1.5, -99_000]),
        (["24.03.2001", "31.12.9999"], "9999-12-31", [date(2001, 3, 24), None]),
        (["true", "false", "N"], "N", [True, False, None]),
        (["a", "099", "99"], "99", ["a", "099", None]),
    ],
)
def test_a_missing_code_is_matched_by_its_value(read, cells, code, values):
    result = read("v;n\n" + "".join(f"{cell};1\n" for cell in cells), missing=[code])
    assert result.cells == values
    assert (f"emptied {values.count(None)} cell" in result.notes) == (None in values)


def test_the_notes_count_the_cells_that_codes_emptied_in_each_column(read):
    text = "id,age,town\n98,99,\n99,99,NA\n100,NA,x\n101,,y\n"
    assert "emptied 1 cell of 'id', 2 cells of 'age'." in read(text, missing=["99"]).notes
    assert "emptied 2 cells of 'age'." in read(text, missing={"age": ["99"]}).notes


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("date", "20190829", "2019-08-29"),
        ("date", "1599955200", "2020-09-13"),
        ("timestamp", "20190829T101500Z", "2019-08-29 10:15:00"),
        ("timestamp", "20190829101500", "2019-08-29 10:15:00"),
        ("timestamp", "1600000000", "2020-09-13 12:26:40"),
        ("timestamp", "999999999.25", "2001-09-09 01:46:39.250000"),
        ("timestamp", "1600000000250", "2020-09-13 12:26:40.250000"),
        ("timestamp", "1600000000250000999", "2020-09-13 12:26:40.250000"),
    ],
)
def test_digits_alone_are_a_date_where_the_type_says_so(read, kind, cell, value):
    assert str(read(f"v,n\n{cell},1\n", types={"v": kind}).cells[0]) == value


@pytest.mark.parametrize("cell", ["20190231", "29082019", "43706", "2019082910", "201908291015"])
def test_other_digits_are_not_taken_for_a_date(read, cell):
    with pytest.raises(InvalidRequest, match=f"'{cell}' in row 1"):
        read(f"v,n\n{cell},1\n", types={"v": "timestamp"})


def test_a_spreadsheets_errors_are_missing_and_full_width_digits_are_digits(read):
    wide = "\uff11\uff12"
    result = read(
        "a,b,c\n" + "1,2.5,x\n" * 7000 + f"#DIV/0!,{wide}\uff0e5,{wide}\n{wide},#WERT!,y\n"
    )
    assert result.rows[-2:] == [(None, 12.5, wide), (12, None, "y")]
    with pytest.raises(InvalidRequest, match="'12x' in row 1"):
        read(f"a,b\n{wide}x,1\n", types={"a": "integer"})


@pytest.mark.parametrize("rows", [2, 30_000])
def test_values_that_differ_only_in_case_are_pointed_out(read, rows):
    notes = read("a,n\n" + "Town,1\n" * rows + "town,2\n").notes
    assert "Column 'a' has both 'Town' and 'town'" in notes


def test_a_wide_table_is_read_as_a_narrow_one_is(read, monkeypatch):
    monkeypatch.setattr("veilstat.ingest.loading._MANY_COLUMNS", 10)
    monkeypatch.setattr("veilstat.ingest.loading._EXAMPLE_CELLS", 10)
    first = ["1", "1,5", "x", "25.03.2021", "", "true", "NA", "7"]
    last = ["2,5", "-99", " y ", "01.02.2021 10:15", "5", "", "NA", "007"]

    def table(times):
        header = ";".join(f"c{n}" for n in range(len(first) * times))
        lines = [header, *[";".join(first * times)] * 210, ";".join(last * times)]
        return read("\n".join(lines), missing=["-99"])

    narrow, wide = table(1), table(2)
    assert [*wide.types.values()] == [*narrow.types.values()] * 2
    assert wide.rows == [row * 2 for row in narrow.rows]
