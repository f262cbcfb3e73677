"""The steps for tracks: trimming trips' ends, and pseudonyms that change."""

import hmac

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats
from veilstat.core.coding import code_column
from veilstat.core.conversion import is_number, is_time, to_numbers, to_text
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import count
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft
from veilstat.sdc.anonymize.methods.replacement import pseudonyms
from veilstat.sdc.anonymize.methods.trips import near_ends, split_trips
from veilstat.sdc.risk.tracks import checked_degrees

_SECONDS_PER_DAY = 86_400


def changing_pseudonyms(draft: Draft, step: steps.Pseudonymize, name: str) -> pa.Array:
    """A row with no time gets none: all such rows of a person would otherwise share one."""
    column, seconds = draft.table[name], _seconds(draft, str(step.time))
    if step.per == "day":
        starts = np.floor(seconds / _SECONDS_PER_DAY)
    else:
        starts = seconds[split_trips(code_column(column), seconds, step.gap_minutes).first]
    periods = pa.array(np.floor(starts), from_pandas=True).cast(pa.int64()).cast(pa.string())
    # A key of its own, so that no plain pseudonym can equal one of these. No text has that byte.
    key = hmac.digest(draft.source.keys[step.key], b"\xff" + str(step.per).encode(), "sha256")
    return pseudonyms(pc.binary_join_element_wise(periods, to_text(column), ":"), key)


def trim_trips(draft: Draft, step: steps.TrimTrips) -> None:
    latitude = _degrees(draft, step.latitude, "latitude")
    longitude = _degrees(draft, step.longitude, "longitude")
    people, seconds = code_column(draft.table[step.person]), _seconds(draft, step.time)
    # A row that cannot be placed in a trip may be one of its ends, and so is trimmed.
    is_placed = np.isfinite(latitude + longitude + seconds) & ~people.is_missing()
    trips = split_trips(people, np.where(is_placed, seconds, np.nan), step.gap_minutes)
    # One radius for each person: with one for each trip, many trips would reveal the least.
    radius = step.metres * draft.rng.uniform(1, 2, people.size)[people.codes]
    trimmed = ~is_placed | near_ends(trips, latitude, longitude, radius)
    if trimmed.all():
        raise InvalidRequest(
            "Every point is at the end of a trip, so no row is left. Lower metres, or raise "
            "gap_minutes if the points are far apart in time."
        )
    draft.drop(trimmed)
    draft.notes.append(f"{count(int(trimmed.sum()), 'row')} at the ends of trips were left out.")


def _seconds(draft: Draft, name: str) -> Floats:
    if not is_time(draft.table[name]):
        raise InvalidRequest(
            f"{name!r} does not hold dates or timestamps at this point of the recipe. Name another "
            "column, or put this step before the one that recodes it."
        )
    return to_numbers(draft.table[name])


def _degrees(draft: Draft, name: str, field: str) -> Floats:
    if not is_number(draft.table[name]):
        raise InvalidRequest(
            f"{name!r} does not hold numbers at this point of the recipe. Name another column, or "
            "put this step before the one that recodes it."
        )
    return checked_degrees(to_numbers(draft.table[name]), name, field)
