import gzip
import io
import zipfile
from datetime import date

import pandas as pd
import pyreadstat
import pytest

from tests.support.service import unique_name
from veilstat.core.errors import InvalidRequest, TooLarge

MANY = "".join(f"{n},{n % 50}\n" for n in range(300))


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def parquet(**columns):
    return pd.DataFrame(columns).to_parquet()


def test_the_files_of_a_folder_are_typed_together(read):
    files = {
        "b.csv.gz": gzip.compress(b"Day,zip,id\n25/04/2021,01067,2.5\n,,\n"),
        "a.csv": "Exported today\n\nid,zip,day\n1,80331,03/04/2021\n",
        "c/d.csv": "id,zip,day\n",
        **dict.fromkeys([".DS_Store", "c/~$d.xlsx", "_SUCCESS", "__MACOSX/a.csv"], "\0"),
    }
    result = read(zipped(files))
    assert result.rows == [(1.0, "80331", date(2021, 4, 3)), (2.5, "01067", date(2021, 4, 25))]
    assert "read from 'a.csv', 'b.csv.gz', 'c/d.csv'." in result.notes
    assert "'b.csv.gz': Skipped 1 empty row." in result.notes


def test_parquet_parts_keep_their_types_and_the_columns_in_their_paths(read):
    files = {
        "year=2020/town=S%C3%A3o/part-0": parquet(n=[1], x=[0.1 + 0.2], code=["7"], late=[None]),
        "year=2021/town=__HIVE_DEFAULT_PARTITION__/part-0": parquet(
            n=[1.234], x=[1e300], code=["8"], late=[date(2021, 4, 3)]
        ),
    }
    assert read(zipped(files), decimal=",").rows == [
        (1.0, 0.1 + 0.2, "7", None, 2020, "São"),
        (1.234, 1e300, "8", date(2021, 4, 3), 2021, None),
    ]


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        ("id,pay\n1,2\n", {}, "'b': It must have the same columns as 'a', .* 'age', 'pay'"),
        ("id;age\n1;2,5\n", {}, "'b': It has another format or separator than 'a'"),
        ("id,age\n1,2\n3\n4,5\n", {}, r"'b': Line 3 \('3'\) has 1 cell"),
        ("id,age\n1,2\n3,old\n", {"types": {"age": "integer"}}, "row 2 of the data in 'b'"),
        (gzip.compress(b"id,age\n1,2\n", mtime=0)[:-9], {}, "'b': The compressed file is damaged"),
        pytest.param(f"id,age\n{MANY}", {}, "'b': It is a copy of 'a'", id="copy"),
    ],
)
def test_a_refusal_names_the_file(read, second, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(zipped({"a": f"id,age\n{MANY}", "b": second}), **options)


def test_the_limit_on_size_is_for_all_files_together(read):
    files = dict.fromkeys("ab", gzip.compress(b"n\n" + b"1\n" * 30_000))
    with pytest.raises(TooLarge, match="limit of 100,000 bytes"):
        read(zipped(files), limits={"max_decompressed_size": 100_000})


def test_files_are_not_read_in_different_guessed_code_pages(read):
    towns = {"a": "Besançon Orléans Nîmes Sète Béziers", "b": "Москва Казань Самара Пермь"}
    pages = {"a": "cp1252", "b": "cp1251"}
    files = {name: f"id,town\n1,{text}\n".encode(pages[name]) for name, text in towns.items()}
    with pytest.raises(InvalidRequest, match=r"'b': Its text looks like .* option `encoding`"):
        read(zipped(files))


def test_labels_and_codes_are_not_mixed(read, tmp_path, parse_here):
    files, labels = {}, {"sex": {1: "man", 2: "woman"}}
    for name, codes in (("a", [1, 2]), ("b", [1, 3])):
        frame = pd.DataFrame({"sex": codes})
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels=labels)
        files[name] = (tmp_path / name).read_bytes()
    with pytest.raises(InvalidRequest, match="labels in some files and codes in others"):
        read(zipped(files))
    assert read(zipped(files), value_labels=False).cells == [1, 2, 1, 3]


@pytest.mark.parametrize(
    ("first", "second", "doubt"),
    [
        (f"id,age\n{MANY}", "id,age\n300,0.5\n", "'age' is of type number only because of row 301"),
        (parquet(age=[*range(300)]), parquet(age=[0.5]), "type number only because of row 301"),
        (parquet(age=["1"] * 300), parquet(age=[1]), "type integer only because of row 301"),
        (parquet(age=[None] * 300), parquet(age=[True]), "type boolean only because of row 301"),
        ('{"a": 1}\n' * 300 + '{"b": "x"}', '{"a": 1}\n{"b": "x"}', "column 'b' only because of"),
    ],
    ids=["csv", "fraction", "text", "empty", "key"],
)
def test_one_small_file_does_not_decide_the_reading_unnoticed(read, first, second, doubt):
    assert doubt in read(zipped({"a": first, "b": second})).notes


def test_the_client_sends_a_folder_without_its_hidden_files(curator, tmp_path):
    for name in ("2020/a.csv", "b.csv", ".git/c.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"id,town\n{len(name)},Ulm\n")
    reply = curator.datasets.upload(unique_name("folder"), tmp_path)
    assert reply["rows"] == 2
    assert reply["reading"]["notes"] == ["The table was read from '2020/a.csv', 'b.csv'."]
