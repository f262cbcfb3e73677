"""One person's rows must not decide a public name or type, or how the others' cells are read."""

import json
import random
from dataclasses import dataclass

import pandas as pd
import pyreadstat
import pytest

from veilstat_client import Conflict, InvalidRequest

PEOPLE = 3000


@dataclass
class Case:
    """Everybody's line, one more person's, what the owner is told, and what settles it."""

    usual: str
    odd: str
    message: str
    settling: dict
    header: str = "id,v\n"
    encoding: str = "utf-8"

    def file(self, odd_rows=1, at=PEOPLE):
        lines = [self.usual.replace("@", str(n)) for n in range(PEOPLE)]
        lines[at:at] = [self.odd.replace("@", str(PEOPLE))] * odd_rows
        return (self.header + "\n".join(lines) + "\n").encode(self.encoding)


def typed(usual, odd, kind, header="id,v\n"):
    return Case(usual, odd, f"Column 'v' is of type {kind}", {"types": {"v": kind}}, header)


CASES = {
    "date order": Case("@,03.04.2021", "@,01.13.2021", "dates .* 'mdy'", {"date_order": "mdy"}),
    "open date order": Case("@,03/04/2021", "@,13/04/2021", "dates", {"date_order": "dmy"}),
    "year first": Case("@,21-04-03", "@,99-04-03", "dates .* 'ymd'", {"date_order": "ymd"}),
    "decimal mark": Case(
        "@,1.234", '@,"2,5"', "decimal mark", {"decimal": ",", "types": {"v": "number"}}
    ),
    "thousands mark": Case("@,1.234", "@,1.234.567", "decimal mark", {"decimal": ","}),
    "borrowed mark": Case(
        "@,1.234,7", "@,1,1.234.567", "decimal mark", {"decimal": ","}, "id,v,w\n"
    ),
    "a word among numbers": typed("@,@", "@,x", "text"),
    "a code among numbers": Case("@,@", "@,x", "codes in `missing`", {"missing": ["x"]}),
    "a leading zero": typed("@,@", "@,007", "text"),
    "a word among dates": typed("@,2021-04-03", "@,unknown", "text"),
    "an impossible date": typed("@,2021-04-03", "@,2021-02-31", "text"),
    "a word among truths": typed("@,true", "@,maybe", "text"),
    "a fraction": typed("@,30", "@,0.5", "number"),
    "a point": typed("@,30", "@,30.0", "number"),
    "a time": typed("@,2021-04-03", "@,2021-04-03 10:15", "timestamp"),
    "midnight": typed("@,2021-04-03", "@,2021-04-03 00:00", "timestamp"),
    "the only value": typed("@,NA", "@,5", "integer"),
    "a number among strings": typed('{"id":@,"v":"7"}', '{"id":@,"v":7}', "integer", ""),
    "a key": Case('{"id":@}', '{"id":@,"v":"x"}', "a column 'v'", {"types": {"v": "text"}}, ""),
    "a null key": Case('{"id":@}', '{"id":@,"v":null}', "column 'v'", {"types": {"v": "text"}}, ""),
    "a code page": Case(
        "@,Liège", "@,Šťastný Dvořák", "encoding", {"encoding": "cp1250"}, encoding="latin-1"
    ),
    "a byte that is not UTF-8": Case(
        "@,MÃ¼ller", "@,José", "encoding", {"encoding": "cp1252"}, encoding="cp1252"
    ),
}
CASES["a code page"].odd = CASES["a code page"].odd.encode("cp1250").decode("latin-1")
AMONG_THE_FIRST = {
    "an unnamed column": Case(
        "@,1,", "@,1,x", "a column 'column_3'", {"types": {"column_3": "text"}}, "id,v,\n"
    ),
    "a separator": Case("@,a;b", "@,ab", "separator .* ','", {"separator": ","}, "id,v;w\n"),
}


@pytest.mark.parametrize("name", [*CASES, *AMONG_THE_FIRST])
def test_one_line_stops_the_policy_until_the_owner_states_the_reading(sheet, name):
    case, at = (CASES[name], PEOPLE) if name in CASES else (AMONG_THE_FIRST[name], 7)
    data = sheet(case.file(at=at))
    with pytest.raises(InvalidRequest, match=case.message) as refusal:
        data.set_policy()
    assert f"only because of row {at + 1:,} of the data" in refusal.value.detail
    with pytest.raises(Conflict, match="no policy"):
        data.owner.policies.get(data.name)
    assert data.add(case.file(at=at), "replace", **case.settling).is_success
    data.set_policy()


@pytest.mark.parametrize("name", ["date order", "decimal mark", "a point", "a key", "a code page"])
def test_the_options_in_the_refusal_settle_it(sheet, name):
    data = sheet(CASES[name].file())
    with pytest.raises(InvalidRequest) as refusal:
        data.set_policy()
    detail = refusal.value.detail
    assert "row 3,001" in data.reply.json()["reading"]["notes"][-1]
    data.add(
        CASES[name].file(),
        "replace",
        **json.loads(detail[detail.find("{") : detail.rfind("}") + 1]),
    )
    data.set_policy()
    assert data.rows(2) == data.rows(1)


@pytest.mark.parametrize("at", [0, PEOPLE])
@pytest.mark.parametrize("name", ["date order", "a leading zero", "a fraction", "a point", "a key"])
def test_many_rows_of_one_person_are_still_one_person(sheet, name, at):
    data = sheet(CASES[name].file(odd_rows=2500, at=at))
    data.set_policy(None)
    with pytest.raises(InvalidRequest, match=f"rows {at + 1:,}|rows [0-9,; ]+ and more"):
        data.set_policy("id")


def _clean(people, rows_each=1):
    chance = random.Random(people)
    header = "id;whole;pay;float;day;at;zip;town;flag;empty;comment\n"
    return header + "".join(
        f"{n};{chance.randrange(90)};{chance.randrange(900)},{chance.randrange(10)};{n},0;"
        f"{28 - n % 28}/3/2021;2021-04-03 00:00:00;{n % 9}123;{('Köln', 'Zürich')[n % 2]};true;;"
        f"{'late' if n == 1 else ''}\n"
        for n in range(people)
        for _ in range(rows_each)
    )


@pytest.mark.parametrize(("people", "rows_each"), [(1, 1), (3, 1), (21, 1), (3, 50), (120, 200)])
def test_a_clean_file_meets_no_step(sheet, people, rows_each):
    file = _clean(people, rows_each).encode("cp1252")
    data = sheet(file)
    assert "only because" not in data.reply.text
    data.set_policy("id")
    assert data.add(file).is_success
    assert data.add(_clean(2), "replace").is_success


def test_a_hidden_column_waits_until_it_is_used(sheet):
    data = sheet(CASES["a leading zero"].file())
    hidden = {"v": {"hidden": True}}
    data.set_policy("id", columns=hidden)
    with pytest.raises(InvalidRequest, match="'007'"):
        data.set_policy("id")
    with pytest.raises(InvalidRequest, match="'007'"):
        data.set_policy("v", columns=hidden)
    data.add("id,v\n1,2\n", types={"v": "text"})
    data.set_policy("id")


def test_hiding_does_not_help_a_column_that_would_have_decided_the_others(sheet):
    data = sheet(Case('@,1.234,"2,5"', "@,1.234,x", "", {}, "id,v,w\n").file())
    with pytest.raises(InvalidRequest, match="'w' is of type text"):
        data.set_policy(columns={"w": {"hidden": True}})


def test_a_later_file_is_checked_as_it_arrives(sheet):
    data = sheet("id,v\n1,2021-01-01\n")
    data.set_policy("id")
    file = CASES["date order"].file(odd_rows=40)
    for mode in ("append", "replace"):
        refusal = data.add(file, mode)
        assert (refusal.status_code, refusal.json()["field"]) == (422, "options.date_order")
    assert len(data.versions()) == 1
    assert data.add(file, date_order="mdy").is_success


def test_a_small_batch_does_not_settle_how_a_large_table_is_read(sheet):
    data = sheet("id,v\n" + "".join(f"{n},2021-01-01\n" for n in range(100)))
    data.set_policy("id")
    assert data.add("id,v\n100,01.13.2021\n").is_success
    data.add("id,v\n101,03.04.2021\n")
    assert str(data.rows()[-1][1]) == "2021-04-03"


def test_a_batch_from_before_the_policy_is_checked_with_it(sheet):
    data = sheet("id,v\n1,2021-01-01\n")
    data.add(CASES["date order"].file())
    with pytest.raises(InvalidRequest, match="row 3,002 "):
        data.set_policy("id")


def test_an_erasure_neither_hides_a_doubt_nor_raises_one(sheet):
    odd, clean = sheet(CASES["date order"].file(odd_rows=40, at=50)), sheet(_clean(200))
    for data in (odd, clean):
        data.owner.datasets.erase(data.name, *range(30), column="id")
    clean.set_policy("id")
    with pytest.raises(InvalidRequest, match="order of dates"):
        odd.set_policy("id")


def test_a_version_that_was_replaced_before_the_policy_answers_nothing(sheet):
    case = CASES["date order"]
    data = sheet(case.file())
    data.add(case.file(odd_rows=0), "replace")
    data.set_policy()
    data.add(case.file(odd_rows=0), "replace")
    sql = f"SELECT COUNT(*) FROM {data.name}"
    data.owner.query(sql, epsilon=1, version=2)
    with pytest.raises(Conflict, match="replaced before"):
        data.owner.query(sql, epsilon=1, version=1)


@pytest.mark.parametrize(
    ("odd", "message", "settling"),
    [
        ({"age": 0.5, "sex": 1}, "'age' is of type number", {"types": {"age": "number"}}),
        ({"age": 30, "sex": 3}, "'sex' is read as codes", {"value_labels": True}),
    ],
)
def test_one_case_in_spss_decides_neither_type_nor_labels(sheet, tmp_path, odd, message, settling):
    frame = pd.DataFrame([{"age": 30, "sex": 1 + n % 2} for n in range(200)] + [odd])
    pyreadstat.write_sav(frame, tmp_path / "sav", variable_value_labels={"sex": {1: "m", 2: "f"}})
    data = sheet((tmp_path / "sav").read_bytes())
    with pytest.raises(InvalidRequest, match=f"{message}.* row 201 "):
        data.set_policy()
    data.add((tmp_path / "sav").read_bytes(), "replace", **settling)
    data.set_policy()


def test_one_record_does_not_decide_the_order_of_columns(sheet):
    data = sheet('{"a":1,"id":0}\n' + '{"id":1,"a":2}\n' * 50)
    assert [column["name"] for column in data.reply.json()["columns"]] == ["id", "a"]
