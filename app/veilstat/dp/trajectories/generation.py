"""Synthetic trips from the noisy model. This is post-processing: it sees no real trip."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from veilstat.core.arrays import Integers
from veilstat.core.spatial.frames import Frames
from veilstat.dp.trajectories.bands import DURATIONS, STAYS, hour_of_day
from veilstat.dp.trajectories.itineraries import Itineraries, draw_within, fit, propose, resample
from veilstat.dp.trajectories.measurement import Model
from veilstat.dp.trajectories.trips import Trips
from veilstat.dp.trajectories.walking import walk

_QUARTER_HOUR = 900
_MOST_PROPOSALS = 200_000
_MOST_WALKS = 60_000


def generate(
    model: Model, count: int, period: Frames, random: np.random.Generator
) -> tuple[Trips, Integers]:
    """Trips and each point's site. There are none if the network allows none that the model wants.

    More are walked than wanted, since a walk may miss its length, and the fit chooses among them.
    """
    plans = propose(model, min(20 * count + 200, _MOST_PROPOSALS), random)
    if len(plans):
        weights, flows = fit(model, plans)
        walks = max(min(5 * count + 50, _MOST_WALKS), count)
        plans = plans.take(resample(model, plans, weights, walks, random))
    trips, sites = walk(model, plans, random)
    if not len(trips):
        return trips, sites
    ends = np.column_stack([trips.first, trips.last])
    walked = Itineraries(sites[ends], trips.positions[ends], trips.lengths)
    weights, _ = fit(model, walked, flows)
    points = trips.points_of(resample(model, walked, weights, count, random))
    trips, sites = trips.points(points), sites[points]
    return replace(trips, seconds=_times(model, trips, sites, period, random)), sites


def _times(
    model: Model, trips: Trips, sites: Integers, period: Frames, random: np.random.Generator
) -> Integers:
    """A trip's duration is shared among its steps by their stay times, or else by their lengths."""
    if model.stays:
        parts = np.roll(draw_within(model.stays, model.places.of_site[sites], STAYS, random), 1)
    else:
        parts = np.abs(np.diff(trips.positions, prepend=0)) + 1e-3
    parts[trips.opens] = 0
    durations = draw_within(model.durations, model.classes.of(trips.lengths), DURATIONS, random)

    start, end = _days(period)
    quarters = np.arange(start, end, _QUARTER_HOUR)
    probabilities = (model.hours.above(1) + 1e-9)[hour_of_day(quarters, period.zone)]
    departures = random.choice(quarters, len(trips), p=probabilities / probabilities.sum())
    departures += random.integers(0, np.minimum(_QUARTER_HOUR, end - departures))
    if period.end:
        durations = np.minimum(durations, end - start - 1)

    paces = durations / np.add.reduceat(parts, trips.first)
    clock = np.cumsum(np.maximum(parts * paces[trips.of_point], 1).astype(np.int64))
    elapsed = clock - clock[trips.first][trips.of_point]
    if not period.end:
        return np.asarray(departures[trips.of_point] + elapsed)
    departures = np.minimum(departures, end - 1 - elapsed[trips.last])
    return np.asarray((departures[trips.of_point] + elapsed).clip(min=start))


def _days(period: Frames) -> tuple[int, int]:
    """The data's own dates are not public, so an open period gets one day."""
    day, nominal = timedelta(days=1), datetime(2000, 1, 3, tzinfo=period.zone)
    start = period.start or (period.end - day if period.end else nominal)
    first = int(start.timestamp())
    return first, max(int((period.end or start + day).timestamp()), first + 1)
