"""Previews, and the options that stay in force."""

import pytest

from veilstat_client import InvalidRequest


def test_a_preview_shows_what_an_upload_would_store_and_keeps_nothing(service, curator, tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("pay;day;ok\n1,5;25.12.2021;true\nN;;false\ninf;01.01.2022;\n")
    before = set(service.files("rows"))
    assert "without 'N'" in curator.datasets.preview(file)["reading"]["notes"][0]
    preview = curator.datasets.preview(file, missing=["N"])
    assert preview["first_rows"] == [
        {"pay": 1.5, "day": "2021-12-25", "ok": True},
        {"pay": None, "day": None, "ok": False},
        {"pay": "inf", "day": "2022-01-01", "ok": None},
    ]
    assert set(service.files("rows")) == before
    assert not service.files("scratch")
    assert len(curator.datasets.preview(file, rows=1)["first_rows"]) == 1


def test_a_preview_of_a_version_uses_the_datasets_options_and_checks(curator, sheet, tmp_path):
    data, file = sheet("a;b\n1,5;1\n", missing=["N"]), tmp_path / "table.csv"
    file.write_text("b;a;c\nN;1.234;x\n")
    preview = curator.datasets.preview(file, dataset=data.name)
    assert preview["first_rows"] == [{"a": 1234.0, "b": None, "c": "x"}]
    assert "'c' is a new column" in preview["reading"]["notes"][0]
    with pytest.raises(InvalidRequest, match="must be of type integer"):
        curator.datasets.preview(file, dataset=data.name, reset_options=True)
    assert list(data.versions()) == [1]


def test_an_option_is_added_to_those_in_force(curator, sheet):
    data = sheet("a;b\n1,5;N\n", missing={"b": ["N"]}, types={"B": "integer"})
    data.add("a;b;c\n1;2;X\n1;2;3\n", missing=["X"], types={"b": "number"}, date_order="dmy")
    assert data.rows()[1:] == [(1, 2, None), (1, 2, 3)]
    in_force = curator.datasets.options(data.name)
    assert in_force["detected"] == ["decimal"]
    assert in_force["options"] == {
        "types": {"b": "number"},
        "missing": {"a": ["X"], "b": ["N", "X"], "c": ["X"]},
        "decimal": ",",
        "date_order": "dmy",
    }


def test_a_replacement_keeps_what_was_stated_unless_it_is_reset(curator, sheet, tmp_path):
    text = "id;age;pay\n99;99;1,5\n007;30;2\n"
    data = sheet(text, missing=["99"], types={"pay": "number"})
    reply = data.add(text, "replace", types={"id": "integer"}).json()
    assert "`missing`" in reply["reading"]["notes"][0]
    assert data.rows() == [(None, None, 1.5), (7, 30, 2)]

    data.add("id,rate\n007,0.5\n", "replace")
    assert data.rows() == [(7, 0.5)]
    assert curator.datasets.options(data.name)["options"]["types"] == {"id": "integer"}

    (file := tmp_path / "table.csv").write_text(text)
    curator.datasets.add_version(
        data.name, file, mode="replace", reset_options=True, missing={"age": ["99"]}
    )
    assert data.rows() == [("99", None, 1.5), ("007", 30, 2)]
