"""Spends one charge on a noisy model of the trips. Nothing exact is returned.

Every measurement is a histogram in which a unit weighs 1 at most. Its cells (places, zones, bands,
contexts) follow from the request and earlier noisy values alone.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.spatial.rasters import ratio
from veilstat.dp.excess import LEAST_MEASURED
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
from veilstat.privacy.meter import ALL, Meter
from veilstat.privacy.plan.terms import GRID
from veilstat.privacy.unit_sizes import NoisySizes

LENGTH_CLASSES = 6

# Shares of the charge: a try at the number of trips for each person, and perhaps a second.
_SIZES = Fraction(15, 100), Fraction(30, 100)
_EXCESS = Fraction(8, 100)
# Shares of what those leave. The flows get the rest: at least 24 hundredths.
_LENGTHS, _SHAPES, _HOURS, _DURATIONS, _ENDS = (Fraction(share, 100) for share in (8, 5, 3, 3, 37))
# For the ways between the ends. Few people's ways would be noise, so they get the lesser share.
_WAYS = (Fraction(10, 100), Fraction(20, 100))
_MANY_PEOPLE = 5000  # in standard deviations of the noise for the whole charge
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
    sizes: NoisySizes | None
    """The number of trips of each person, if the service chose the cap."""
    high_cap_flows: NoisyCounts | None
    """As `flows`, under the cap that restores most of the trips, if that was worth measuring."""

    @property
    def people(self) -> float:
        return float(self.lengths.counts.sum())

    @property
    def is_mostly_noise(self) -> bool:
        return bool(self.people < 4 * self.lengths.standard_deviation * len(self.bands) ** 0.5)


def measure_trips(trips: Trips, plan: TracksPlan, meter: Meter) -> Model:
    request, sites = plan.request, plan.sites
    trips, at = _snapped(trips, sites)
    owners = np.cumsum(changes(trips.units[trips.first])) - 1
    counts = trips.units[trips.first] >= 0
    cap, sizes, busiest = request.max_trips, None, None
    if cap is None:
        trips_each = np.bincount(owners[counts])  # their owners come first, so none has 0
        sizes = NoisySizes.measure(meter, *np.unique(trips_each, return_counts=True), *_SIZES)
        cap = _private_cap(sizes, meter)
        busiest = _under_high_cap(owners, counts, sizes, cap, meter)
    measurer, kept_back = _weighted(owners, counts, cap, meter), _EXCESS * (busiest is not None)
    budget = meter.remaining - kept_back

    metres, roads = trips.lengths, None
    if plan.edges is not None:
        # Sparse points cut corners, and a synthetic track cannot.
        roads = Network(sites.centres, plan.edges)
        shortest = roads.ways[0][at[trips.last], at[trips.first]]
        metres = np.maximum(metres, np.nan_to_num(shortest, posinf=0))

    bands = length_bands(plan.box, 28)
    lengths = measurer.noisy(bands.of(metres), len(bands), budget * _LENGTHS)
    people = max(lengths.counts.sum(), 1)
    classes = _classes(bands, lengths)

    def by_class(inner: Bands, values: Floats | Integers, share: Fraction) -> NoisyCounts:
        cells = classes.of(metres) * len(inner) + inner.of(values)
        return measurer.noisy(cells, len(classes) * len(inner), budget * share)

    departures = trips.seconds[trips.first]
    shapes = by_class(STRAIGHTNESS, ratio(trips.spans, metres), _SHAPES)
    durations = by_class(DURATIONS, trips.seconds[trips.last] - departures, _DURATIONS)
    hours = measurer.noisy(hour_of_day(departures, plan.binning.frames.zone), 24, budget * _HOURS)

    ends = _ends(trips, at, sites, people, measurer, budget * _ENDS)
    share = budget * _WAYS[bool(people > _MANY_PEOPLE * measurer.standard_deviation(ALL))]
    density = _passing(trips, at, sites, ends, people, measurer, share / 4)
    share -= share / 4
    places = Places(sites, density, np.arange(len(sites)))
    if isinstance(sites, CellSites):
        wanted = np.clip(
            people / measurer.standard_deviation(share) / 3, 4, _MOST_PLACES[request.generator]
        )
        places = merged(sites, density, int(wanted))
    ngrams, stays = _movement(trips, places.of_site[at], places, roads, request, measurer, share)

    wanted = people / measurer.standard_deviation(meter.remaining - kept_back) / _PER_FLOW
    zones = merged(sites, ends, int(np.clip(wanted**0.5, 2, _MOST_ZONES)))
    pairs = zones.of_site[at[trips.first]] * len(zones) + zones.of_site[at[trips.last]]
    flows = measurer.noisy(pairs, len(zones) ** 2, meter.remaining - kept_back)
    high_cap_flows = busiest.noisy(pairs, len(zones) ** 2, kept_back) if busiest else None
    return Model(
        cap, places, zones, bands, lengths, classes, shapes, durations, hours, ngrams,
        stays, flows, sizes, high_cap_flows,
    )  # fmt: skip


def _weighted(owners: Integers, counts: Flags, cap: int, meter: Meter) -> Measurer:
    rows = WeightedRows.of_units(owners, ContributionBound(cap))
    return Measurer(meter, replace(rows, weights=rows.weights * counts))


def _under_high_cap(
    owners: Integers, counts: Flags, sizes: NoisySizes, cap: int, meter: Meter
) -> Measurer | None:
    """For finding the flows of the trips that `cap` cuts off, if they would stand out."""
    high_cap = sizes.cap_restoring(cap)
    measurer = _weighted(owners, counts, high_cap, meter)
    restored = (sizes.excess(cap) - sizes.excess(high_cap)) / high_cap
    return measurer if restored > LEAST_MEASURED * measurer.standard_deviation(_EXCESS) else None


def _private_cap(sizes: NoisySizes, meter: Meter) -> int:
    """A higher cap is truer to busy people's trips, and leaves less weight beside the noise."""
    people = sizes.units.sum()
    enough = min(0.7 * people, _PLENTY * meter.calibrate(GRID, ALL).standard_deviation / GRID)
    return min(sizes.cap_keeping(enough), sizes.cap_exceeded_by(0.05 * people))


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


def _ends(
    trips: Trips, at: Integers, sites: Sites, people: float, measurer: Measurer, budget: Fraction
) -> Floats:
    """Each site's share of origins and destinations.

    It is read in rounds, each of which splits the box further where the last one found people.
    """
    points = np.concatenate([trips.first, trips.last])
    finest = int(
        np.clip(people / measurer.standard_deviation(budget) / _PER_BLOCK, 8, _MOST_BLOCKS)
    )
    rounds = [(finest, budget)]
    if finest < len(sites):
        sizes = np.geomspace(finest**0.62, finest, len(_ROUNDS)).astype(int)
        rounds = [(size, budget * part) for size, part in zip(sizes, _ROUNDS, strict=True)]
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
    count = int(np.clip(people / measurer.standard_deviation(share) / 3, 2, _MOST_BLOCKS))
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
