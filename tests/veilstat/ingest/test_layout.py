"""Finding the table in delimited text."""

import csv
import io
import random

import pytest

from veilstat.core.errors import InvalidRequest, TooLarge

CLEAN = "id,name,score\n1,Zoë,1.5\n2,Ann Lee,\n3,Bo,-2.25\n"
TYPES = {"id": "integer", "name": "text", "score": "number"}
ROWS = [(1, "Zoë", 1.5), (2, "Ann Lee", None), (3, "Bo", -2.25)]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")

SAME_TABLE = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "byte order mark": "\ufeff" + CLEAN.replace("\n", "\r\n").rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an empty first column": "," + CLEAN.replace("\n", "\n,")[:-1],
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "a line of spaces": CLEAN.replace("\n2", "\n  \n2"),
    "excel's hint": "sep=;\n" + SEMICOLONS,
}
WITH_NOTE = {
    "Report;;;\n" + SEMICOLONS.replace("\n", ";\n"): "Skipped 1 line above the table: 'Report'",
    "Survey, 2021\n# Exported: today\n\n" + CLEAN: "Skipped 2 lines above",
    "Exported,2021-04-03,\n,,\n" + CLEAN: "Skipped 1 line above",
    '"A title\non two lines",,\n' + CLEAN: "Skipped 1 line above",
    CLEAN + "\nSource: census, 2021\n": "Skipped 1 line below the table: 'Source: census, 2021'",
    CLEAN + "Figures are provisional,,\n* see annex,,\n": "Skipped 2 lines below",
    CLEAN.replace("\n2", "\n,,\n2") + ",,\n": "Skipped 2 empty rows",
    CLEAN.replace("\n2", "\nid,name,score\n2"): "Skipped 1 repetition of the header",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(read, text):
    result = read(text)
    assert (result.types, result.rows, result.notes) == (TYPES, ROWS, "")


@pytest.mark.parametrize(("text", "note"), WITH_NOTE.items(), ids=WITH_NOTE.values())
def test_what_surrounds_the_table_is_skipped_and_reported(read, text, note):
    result = read(text)
    assert (result.types, result.rows) == (TYPES, ROWS)
    assert note in result.notes


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (CLEAN + "Total,,-0.75\n", r"Line 5 \('Total.*totals.*`skip_footer`", {"skip_footer": 1}),
        (CLEAN.partition("\n")[2], "'1' looks like data.*`names`", {"names": [*TYPES]}),
        (
            CLEAN.replace("\n", "\n,,points\n", 1),
            "Line 2 .* units",
            {"names": [*TYPES], "skip_rows": 2},
        ),
        ("Who,,Result\n" + CLEAN, "Line 2 .* second header", {"skip_rows": 1}),
    ],
)
def test_a_doubtful_row_is_refused_with_the_option_that_settles_it(read, text, message, options):
    with pytest.raises(InvalidRequest, match=message):
        read(text)
    result = read(text, **options)
    assert (result.types, result.rows) == (TYPES, ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "4,Cy", r"Line 5 \('4, Cy'\) has 2 cells"),
        (CLEAN + "4", "Line 5"),
        (CLEAN + "4,Cy,1\n" * 500 + "5,Lee, Ann,1\n4,Cy,1\n", "Line 505 .* cell 4"),
        (CLEAN + '4,"Cy,1\n5,Di,2\n', "Line 5 has a quote that is never closed"),
        ("name,age\nAnn,1\nBo,2\nAll figures are provisional,\n", "Line 4 .* footnote"),
        ("male,no\nfemale,no\nmale,yes\n", "`names`"),
        ("a,b,a\n1,2,3\n", "Two columns are called 'a'"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("%PDF-1.7\n", "a PDF document"),
        (bytes(range(256)), "not text"),
        (b"a,b\n" + "é,1\n".encode() * 99_000 + b"\xe9,2\n", "not valid utf-8"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_broken_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InvalidRequest, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("x\n1,5\n2,25\n", ["x"], [(1.5,), (2.25,)]),
        ('x\n1\n""\n3\n', ["x"], [(1,), (None,), (3,)]),
        ("full name\nAnn Lee\nBo Ek\n", ["full name"], [("Ann Lee",), ("Bo Ek",)]),
        ("a  b\n 1 2.5\n10 3\n", ["a", "b"], [(1, 2.5), (10, 3.0)]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", ["id", "tags"], [(1, "a;b;c"), (2, "d;e;f")]),
        ("land,2019,2020\nAT,1,2\n", ["land", "2019", "2020"], [("AT", 1, 2)]),
        (",a\n0,x\n1,y\n", ["column_1", "a"], [(0, "x"), (1, "y")]),
        ("name,age\nAnn,1\nBo Ek,\n", ["name", "age"], [("Ann", 1), ("Bo Ek", None)]),
        ("sex,n\nTotal,3\nF,1\nTotal,4\n", ["sex", "n"], [("Total", 3), ("F", 1), ("Total", 4)]),
        ('a,b\n1,2\n"",\n', ["a", "b"], [(1, 2), (None, None)]),
        ('"a\nb",c\n#1,5" disk\n', ["a\nb", "c"], [("#1", '5" disk')]),
    ],
)
def test_data_that_resembles_clutter_is_kept(read, text, names, rows):
    result = read(text)
    assert ([*result.types], result.rows) == (names, rows)


NOTES = {
    "nearly as wide": "Survey\nOffice,Unit,Wave,Status\nProvisional\nSee annex\n",
    "as wide": "Office,Unit,Wave,Status,Contact\nProvisional\nSee annex\n",
    "right above": "Survey\nProvisional\nSee annex\nOffice,Unit,Wave,Status\n",
}


@pytest.mark.parametrize("notes", NOTES.values(), ids=NOTES)
@pytest.mark.parametrize("line", ["{0},{0},{0},f,{1}", "{0},p{0},x,f,{1}", "a{0},p{0},x,f,{1}"])
def test_a_wide_note_does_not_become_the_header(read, notes, line):
    body = "".join(line.format(n, "uv"[n % 2]) + "\n" for n in range(30))
    text = notes + "id,name,kind,sex,town\n" + body
    above = notes.count("\n")
    with pytest.raises(InvalidRequest, match=f"Line {above + 1} .*`skip_rows` to {above} "):
        read(text)
    assert [*read(text, skip_rows=above).types] == ["id", "name", "kind", "sex", "town"]


def test_names_do_not_turn_a_header_into_data(read):
    assert read(CLEAN, names=[*TYPES]).rows == ROWS
    with pytest.raises(InvalidRequest, match="looks like a header"):
        read(CLEAN, names=["a", "b", "c"])


def test_a_table_may_start_empty_if_its_types_are_given(read):
    result = read("id,name,score\n", types=TYPES)
    assert (result.types, result.rows) == (TYPES, [])


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("windows-1251", ["Москва", "Нижний Новгород", "Казань"]),
        ("windows-1250", ["Plzeň", "České Budějovice", "Ústí nad Labem"]),
        ("windows-1250", ["Łódź", "Kraków", "Gdańsk"]),
        ("windows-1252", ["Besançon", "Orléans", "Nîmes", "Sète"]),
        ("cp932", ["東京都", "大阪府", "さいたま市"]),
        ("utf-16", ["Москва", "Łódź", "東京都"]),
    ],
)
def test_each_encoding_gives_the_same_table_as_utf8(read, encoding, cities):
    text = "city;n\n" + "Rome;1\n" * 40_000 + "".join(f"{city};2\n" for city in cities)
    assert read(text.encode(encoding)).cells[-len(cities) :] == cities


@pytest.mark.parametrize("encoding", ["iso-2022-jp", "utf-7", "hz", "euc-jp", "utf-16-be"])
def test_a_stated_encoding_is_obeyed(read, encoding):
    assert read("city\n大阪府\n".encode(encoding), encoding=encoding).cells == ["大阪府"]


def test_iso_2022_jp_does_not_pass_for_ascii(read):
    assert read("city\n大阪府\nさいたま市\n".encode("iso-2022-jp")).cells[0] == "大阪府"


def test_a_stated_encoding_does_not_spoil_a_batch_in_utf8(read):
    for encoding in ("cp852", "utf-8"):
        assert read("city\nŁódź\n".encode(encoding), encoding="cp852").cells == ["Łódź"]


@pytest.mark.parametrize(
    "text", [",".join(f"c{n}" for n in range(5000)), "a\n" + "x" * 2**21], ids=len
)
def test_too_many_columns_or_too_long_a_line_is_refused(read, text):
    with pytest.raises(TooLarge):
        read(text)


@pytest.mark.parametrize("seed", range(8))
def test_any_text_survives_any_dialect(read, seed):
    chance = random.Random(seed)

    def text():
        middle = chance.choices(["a", "é", " ", ",", ";", "\t", '"', "\n", "\r\n", "\\", "#"], k=4)
        return f"x{''.join(middle)}{chance.randrange(1000)}"

    rows = [(n, text(), chance.choice([None, text()])) for n in range(chance.choice([3, 300]))]
    file = io.StringIO()
    writer = csv.writer(
        file,
        delimiter=chance.choice(",;\t|"),
        lineterminator=chance.choice(["\n", "\r\n"]),
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([*[["Title"], []][: chance.randrange(3)], ["id", "a", "b"], *rows])
    assert read(file.getvalue()).rows == rows
