"""Trimming trips, and pseudonyms that change."""

import numpy as np
import pandas as pd
import pytest

import veilstat

KEYS = {"default": bytes(range(32))}
PLACE = {"latitude": "lat", "longitude": "lon"}
TRIM = {"method": "trim_trips", "person": "who", "time": "at", **PLACE}


def changing(per):
    return {"method": "pseudonymize", "columns": ["who"], "per": per, "time": "at"}


@pytest.fixture(scope="module")
def table():
    """Two people make two trips a day for two days, of 21 points that are 111 m apart."""
    who, day, leg, point = np.indices((2, 2, 2, 21)).reshape(4, -1)
    minutes = pd.to_timedelta(1440 * day + 300 * leg + point, "m")
    columns = {"who": who, "at": pd.Timestamp("2024-03-05 08:00") + minutes, "point": point}
    places = {"lat": 50 + point / 1000, "lon": 8.0 + who}
    truth = {"day": 2 * who + day, "trip": 4 * who + 2 * day + leg}
    return pd.DataFrame(columns | places | truth).sample(frac=1, random_state=0)


def test_both_ends_of_every_trip_go_and_its_middle_stays(table):
    done = veilstat.anonymize(table, steps=[TRIM], keep=["trip", "point"])
    left = done.data.groupby("trip")["point"].agg(["min", "max", "size"])
    assert len(left) == 8
    assert left["min"].between(2, 4).all()
    assert (left["max"] == 20 - left["min"]).all()
    assert (left["size"] == 21 - 2 * left["min"]).all()
    assert done.result["dropped_rows"] == len(table) - len(done.data)


def test_an_end_with_no_position_does_not_leave_the_next_point_exposed(table):
    gaps = table.assign(lat=table["lat"].where(table["point"] > 0))
    assert veilstat.anonymize(gaps, steps=[TRIM], keep=["point"]).data["point"].min() >= 3


@pytest.mark.parametrize("per", ["day", "trip"])
def test_each_day_or_trip_has_one_pseudonym_of_its_own_under_a_key(table, per):
    def pairs(keys):
        file = veilstat.anonymize(table, steps=[changing(per)], keep=[per], keys=keys).data
        return {*zip(file["who"], file[per], strict=True)}

    found = pairs(KEYS)
    assert len(found) == len({name for name, _ in found}) == table[per].nunique()
    assert found == pairs(KEYS)
    assert found.isdisjoint(pairs({"default": bytes(32)}))


def test_a_row_with_no_time_gets_no_pseudonym(table):
    gaps = table.assign(at=table["at"].where(table["point"] > 0))
    file = veilstat.anonymize(gaps, steps=[changing("trip")], keep=["point"]).data
    assert (file["who"].isna() == (file["point"] == 0)).all()


@pytest.mark.parametrize("unit", ["who", None])
def test_a_persons_own_other_trips_are_no_cover(table, unit):
    fields = {"quasi_identifiers": ["lat", "lon"], "keep": ["lat", "lon"], "privacy_unit": unit}
    found = veilstat.anonymize(table, steps=[changing("trip")], **fields).result
    assert {one["column"]: one["singled_out"] for one in found["tied_rows"]}["who"] == [1] * 5


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (TRIM | {"metres": 5000}, "no row is left"),
        (TRIM | {"time": "point"}, "dates or timestamps"),
        (TRIM | {"longitude": "lat"}, "listed twice"),
        (changing("day") | {"time": None}, "both per and time"),
    ],
)
def test_a_bad_step_is_refused_with_the_cause(table, step, message):
    with pytest.raises(veilstat.InvalidRequest, match=message):
        veilstat.anonymize(table, steps=[step])
