"""Finds the time zone in which a column gives the hour of a timestamp that is kept in UTC."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.sdc.synthesis.relations.evidence import SLIPS

_HOUR, _QUARTER = 3600, 900
_FEWEST_HOURS = 6
_KNOWN_SECONDS = 0, 4e9  # the years 1970 to 2096, which every platform can convert


def local_seconds(seconds: Floats, zone: str) -> Floats:
    """What the zone's clocks show. They change only at whole quarters of an hour."""
    known = np.nan_to_num(seconds).clip(*_KNOWN_SECONDS)
    moments, positions = np.unique(known // _QUARTER * _QUARTER, return_inverse=True)
    clock = ZoneInfo(zone)
    offsets = [datetime.fromtimestamp(moment, clock).utcoffset() for moment in moments.tolist()]
    local: Floats = seconds + np.array([o.total_seconds() if o else 0 for o in offsets])[positions]
    return local


def find_zone(seconds: Floats, hours: Floats) -> str | None:
    """The first by name that fits. None if `hours` are no hours of `seconds`, or are UTC's."""
    known = ~np.isnan(seconds + hours)
    seconds, hours = seconds[known], hours[known]
    if len(np.unique(hours)) < _FEWEST_HOURS or not np.isin(hours, np.arange(24)).all():
        return None
    shifts = np.bincount(((hours - seconds // _HOUR) % 24).astype(np.intp))
    most = (1 - SLIPS) * len(hours)
    # Summer time and offsets of half an hour give up to three shifts.
    if shifts[0] >= most or np.sort(shifts)[-3:].sum() < most:
        return None

    def fits(zone: str, rows: slice, slips: float) -> bool:
        return bool(
            np.sum(local_seconds(seconds[rows], zone) // _HOUR % 24 != hours[rows]) <= slips
        )

    zones = sorted(zone for zone in available_timezones() if "/" in zone)
    likely = (zone for zone in zones if fits(zone, slice(20), 1))
    return next((zone for zone in likely if fits(zone, slice(None), len(hours) - most)), None)
