"""Spends one charge on a noisy model of the trips. Nothing exact is returned.

Every measurement is a histogram in which a unit weighs 1 at most. Its cells (places, zones, bands,
contexts) follow from the request and earlier noisy values alone.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Floats, Integers
from veilstat.core.spatial.rasters import ratio
from veilstat.dp.histograms import Measurer, NoisyCounts
from veilstat.dp.trajectories.bands import (
    DURATIONS,
    STAYS,
    STRAIGHTNESS,
    Bands,
    hour_of_day,
    length_bands,
)
from veilstat.dp.trajectories.estimation import NoisyHistogram, likeliest
from veilstat.dp.trajectories.ngrams import Ngrams, measure_ngrams
from veilstat.dp.trajectories.places import Network, Places, merged
from veilstat.dp.trajectories.plans import TracksPlan
from veilstat.dp.trajectories.schemas import TracksRequest
from veilstat.dp.trajectories.sites import Anchors, CellSites, Sites
from veilstat.dp.trajectories.trips import Trips, changes
from veilstat.privacy.contributions import ContributionBound, WeightedRows
from veilstat.privacy.limits import units_by_cap
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.terms import GRID

LENGTH_CLASSES = 6

# Shares of the charge. The flows get what is left: at least 22 hundredths.
_CAP, _LENGTHS, _SHAPES, _HOURS, _DURATIONS, _ENDS = (
    Fraction(share, 100) for share in (3, 8, 5, 3, 3, 36)
)
# For the ways between the ends. Few people's ways would be noise, so they get the lesser share.
_WAYS = (Fraction(10, 100), Fraction(20, 100))
_MANY_PEOPLE = 5000  # in standard deviations of the noise for the whole charge
_CAPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 512])
_PLENTY = 20_000  # the weight, likewise, past which a higher cap does no harm
_MOST_PLACES = {"ngram": 256, "graph": 1024}
_MOST_ZONES = 64
_MOST_BLOCKS = 4096
_ROUNDS = (Fraction(15, 100), Fraction(25, 100), Fraction(60, 100))
# The mean count that a cell should have, in standard deviations of its noise.
_PER_BLOCK, _PER_FLOW = 4.5, 1.25
_FLATTER = 0.7  # ways are spread more widely than their ends


@dataclass(frozen=True)
class Model:
    cap: int
    places: Places
    """With the density of all points."""
    zones: Places
    """With the density of origins and destinations."""
    bands: Bands
    lengths: NoisyCounts
    """By `bands`."""
    classes: Bands
    """Of length, with about as many trips in each."""
    shapes: NoisyCounts
    """By class, then straightness."""
    durations: NoisyCounts
    """By class, then duration."""
    hours: NoisyCounts
    """Of departure."""
    ngrams: Ngrams
    stays: NoisyCounts | None
    """By place, then the time from reaching it to reaching the next one."""
    flows: NoisyCounts
    """By zone of origin, then of destination."""

    @property
    def people(self) -> float:
        return float(self.lengths.counts.sum())

    @property
    def is_mostly_noise(self) -> bool:
        return bool(self.people < 4 * self.lengths.deviation * len(self.bands) ** 0.5)


def measure_trips(trips: Trips, plan: TracksPlan, meter: Meter) -> Model:
    request, sites = plan.request, plan.sites
    trips, at = _snapped(trips, sites)
    owners = np.cumsum(changes(trips.units[trips.first])) - 1
    cap = request.max_trips or _private_cap(np.bincount(owners), meter)
    measurer = Measurer(meter, WeightedRows.of_units(owners, ContributionBound(cap)))

    metres, roads = trips.lengths, None
    if plan.edges is not None:
        # Sparse points cut corners, and a synthetic track cannot.
        roads = Network(sites.centres, plan.edges)
        shortest = roads.ways[0][at[trips.last], at[trips.first]]
        metres = np.maximum(metres, np.nan_to_num(shortest, posinf=0))

    bands = length_bands(plan.box, 28)
    lengths = measurer.noisy(bands.of(metres), len(bands), _LENGTHS)
    people = max(lengths.counts.sum(), 1)
    classes = _classes(bands, lengths)

    def by_class(inner: Bands, values: Floats | Integers, share: Fraction) -> NoisyCounts:
        cells = classes.of(metres) * len(inner) + inner.of(values)
        return measurer.noisy(cells, len(classes) * len(inner), share)

    departures = trips.seconds[trips.first]
    shapes = by_class(STRAIGHTNESS, ratio(trips.spans, metres), _SHAPES)
    durations = by_class(DURATIONS, trips.seconds[trips.last] - departures, _DURATIONS)
    hours = measurer.noisy(hour_of_day(departures, plan.binning.frames.zone), 24, _HOURS)

    ends = _ends(trips, at, sites, people, measurer)
    share = _WAYS[bool(people > _MANY_PEOPLE * measurer.deviation(ALL))]
    density = _passing(trips, at, sites, ends, people, measurer, share / 4)
    share -= share / 4
    places = Places(sites, density, np.arange(len(sites)))
    if isinstance(sites, CellSites):
        wanted = np.clip(people / measurer.deviation(share) / 3, 4, _MOST_PLACES[request.generator])
        places = merged(sites, density, int(wanted))
    ngrams, stays = _movement(trips, places.of_site[at], places, roads, request, measurer, share)

    wanted = people / measurer.deviation(meter.remaining) / _PER_FLOW
    zones = merged(sites, ends, int(np.clip(wanted**0.5, 2, _MOST_ZONES)))
    pairs = zones.of_site[at[trips.first]] * len(zones) + zones.of_site[at[trips.last]]
    flows = measurer.noisy(pairs, len(zones) ** 2, meter.remaining)
    return Model(
        cap, places, zones, bands, lengths, classes, shapes, durations, hours, ngrams,
        stays, flows,
    )  # fmt: skip


def _private_cap(trips_of_unit: Integers, meter: Meter) -> int:
    """A higher cap is truer to busy people's trips, and leaves less weight beside the noise."""
    sizes, units = np.unique(trips_of_unit, return_counts=True)
    people = units_by_cap(meter, sizes, units, _CAPS.tolist(), _CAP)
    weights = np.minimum(_CAPS / _CAPS[:, None], 1) @ people
    enough = min(0.7 * people.sum(), _PLENTY * meter.calibrate(GRID, ALL).deviation / GRID)
    covers_most = np.searchsorted(np.cumsum(people), 0.95 * people.sum())
    return int(_CAPS[min(np.flatnonzero(weights >= enough)[-1], covers_most)])


def _snapped(trips: Trips, sites: Sites) -> tuple[Trips, Integers]:
    """With each point's site. On anchors, a trip that never leaves one is no trip."""
    at = sites.locate(trips.positions)
    if isinstance(sites, Anchors):
        trips = replace(trips, positions=sites.centres[at])
        moved = (trips.lengths > 0)[trips.of_point]
        trips, at = trips.points(moved), at[moved]
    return trips, at


def _classes(bands: Bands, lengths: NoisyCounts) -> Bands:
    cumulative = np.cumsum(lengths.above(2))
    cuts = np.searchsorted(
        cumulative, np.arange(1, LENGTH_CLASSES) / LENGTH_CLASSES * cumulative[-1]
    )
    return Bands(bands.edges[np.unique([0, *(cuts + 1), len(bands)])])


def _ends(trips: Trips, at: Integers, sites: Sites, people: float, measurer: Measurer) -> Floats:
    """Each site's share of origins and destinations.

    It is read in rounds, each of which splits the box further where the last one found people.
    """
    points = np.concatenate([trips.first, trips.last])
    finest = int(np.clip(people / measurer.deviation(_ENDS) / _PER_BLOCK, 8, _MOST_BLOCKS))
    rounds = [(finest, _ENDS)]
    if finest < len(sites):
        sizes = np.geomspace(finest**0.62, finest, len(_ROUNDS)).astype(int)
        rounds = [(size, _ENDS * part) for size, part in zip(sizes, _ROUNDS, strict=True)]
    density = np.full(len(sites), 1 / len(sites))
    readings = []
    for size, share in rounds:
        blocks = merged(sites, density, size)
        tally = measurer.noisy(
            blocks.of_site[at[points]], len(blocks), share, trips.of_point[points]
        )
        readings.append(NoisyHistogram(blocks.of_site, tally))
        density = likeliest(density, sites.vary, readings, people)
    return density


def _passing(
    trips: Trips,
    at: Integers,
    sites: Sites,
    ends: Floats,
    people: float,
    measurer: Measurer,
    share: Fraction,
) -> Floats:
    """Each site's share of all points, starting from that of the ends."""
    count = int(np.clip(people / measurer.deviation(share) / 3, 2, _MOST_BLOCKS))
    blocks = merged(sites, 0.9 * ends + 0.1 / len(sites), count)
    tally = measurer.noisy(blocks.of_site[at], len(blocks), share, trips.of_point)
    expected = blocks.density**_FLATTER
    return likeliest(expected, sites.vary, [NoisyHistogram(blocks.of_site, tally)], people)


def _movement(
    trips: Trips,
    at: Integers,
    places: Places,
    roads: Network | None,
    request: TracksRequest,
    measurer: Measurer,
    share: Fraction,
) -> tuple[Ngrams, NoisyCounts | None]:
    arrives = trips.opens | changes(at)
    visits, of_visit = at[arrives], trips.of_point[arrives]
    if request.generator == "ngram":
        network = roads or Network(places.centres, places.within_reach())
        longer = request.order - 1
        shares = [share / 2, *[share / 2 / longer] * longer] if longer else [share]
        return measure_ngrams(visits, of_visit, places, network, measurer, shares), None

    network = roads or Network(places.centres, places.neighbours())
    ngrams = measure_ngrams(visits, of_visit, places, network, measurer, [share * 3 / 4])
    left = np.flatnonzero(of_visit[1:] == of_visit[:-1])
    cells = visits[left] * len(STAYS) + STAYS.of(np.diff(trips.seconds[arrives])[left])
    return ngrams, measurer.noisy(cells, len(places) * len(STAYS), share / 4, of_visit[left])
