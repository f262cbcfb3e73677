"""Each kind of release loses no more privacy than it is charged, and to the worst unit no less."""

import dataclasses
from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

from tests.support.audit import EFFORT
from tests.support.local_release import local_release, meter_for, policy_for, store
from tests.support.samplers import observed_loss, order_candidate_keys, privacy_loss, record
from tests.veilstat.dp.heatmaps.support import (
    MAP,
    MONTHS,
    TRACKS,
    anchors,
    joined,
    journeys,
    tracks,
)
from veilstat.dp.heatmaps.mechanism import release_maps
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.dp.proposals.measure import propose
from veilstat.dp.proposals.plan import plan_proposal
from veilstat.dp.proposals.schemas import ProposalRequest
from veilstat.dp.queries import measure as queries
from veilstat.dp.queries.prepare import prepare
from veilstat.dp.queries.requests import QueryRequest
from veilstat.dp.synthesis import aim
from veilstat.dp.synthesis import release as synthesis
from veilstat.dp.synthesis.plan import plan_release
from veilstat.dp.synthesis.schemas import PrivateSynthesisRequest, SynthesisRequest
from veilstat.dp.tables.measure import measure_set
from veilstat.dp.tables.publication import Publication
from veilstat.dp.tables.requests import design_set
from veilstat.dp.tables.schemas import TablesRequest
from veilstat.dp.trajectories.counts import count_flows
from veilstat.dp.trajectories.measurement import measure_trips
from veilstat.dp.trajectories.plans import plan_tracks
from veilstat.dp.trajectories.schemas import TracksRequest
from veilstat.engines.points import PointScan
from veilstat.privacy import noise
from veilstat.privacy.contributions import ContributionBound

pytestmark = pytest.mark.slow

EPSILON = 8
FLOORING = 1e-4  # of the charge: what a unit's weight loses on the integer grid
NEWCOMER = -1


@dataclasses.dataclass(frozen=True)
class Case:
    tables: Callable
    """Gives a table, the rows of the worst unit, and the rows of an awkward one."""
    release: Callable
    """From a paid release to arrays that hold all that it gives out."""
    rules: dict = dataclasses.field(default_factory=dict)
    selects_keys: bool = False
    is_spread: bool = False
    """Whether even the worst unit spreads over several cells, or cannot pull two scores apart."""


@cache
def purchases():
    random = np.random.default_rng(0)
    users = np.arange(1500).repeat(random.integers(1, 4, 1500))

    def rows(user, shop, price, weight):
        user, shop, price, weight = map(np.array, np.broadcast_arrays(user, shop, price, weight))
        return {"user": user, "shop": shop, "price": price * 1.0, "weight": weight * 1.0}

    shops, prices = random.choice(["a", "b"], len(users)), random.normal(60, 3, len(users)).round(2)
    # The worst unit's price must be a candidate for selection, but too rare to be selected.
    table = joined(rows(users, shops, prices, 1), rows([2000, 2001], "a", 64, 1))
    odd = [np.nan, np.inf, -np.inf, 1e308, -1e308, 5e-324, 0, -0.0, 59.99, -7] * 30
    awkward = rows(NEWCOMER, ["a", "b", "its own"] * 100, odd, odd[::-1])
    return table, rows([NEWCOMER] * 1024, "a", 64, 2), awkward


@cache
def visits():
    couriers = tracks(150, 40, centre=(10.8, 50.5), spread=0.05, seed=1, first_unit=5000)
    worst = tracks(1, 1024, spread=0, first_unit=NEWCOMER)
    worst["at"] = np.datetime64("2020-01-02") + np.arange(1024) * np.timedelta64(600, "s")
    return joined(tracks(1500, 2), couriers), worst, _wanderer()


STOPS = [(10.1, 50.1), (10.9, 50.1), (10.9, 50.9), (10.1, 50.9)]


@cache
def commutes():
    def daily(people, days, first_unit):
        trips = (journeys(people, *STOPS, first_unit=first_unit, hour=24 * d) for d in range(days))
        return joined(*trips)

    wanderer = {name: column for name, column in _wanderer().items() if name != "speed"}
    return joined(daily(3000, 1, 0), daily(100, 16, 5000)), daily(1, 256, NEWCOMER), wanderer


def _wanderer():
    """All over the box and beyond it, with ties in time and points that have no fix."""
    rows = tracks(1, 2000, spread=0.4, seed=2, first_unit=NEWCOMER)
    rows["at"][:300] = rows["at"][0]
    rows["lat"][300:304], rows["lon"][300:304] = [0, np.nan, 51, 1e300], [0, np.inf, 11, 10]
    return rows


def query(select, *, is_spread=False, selects_keys=False, **rules):
    def run(release):
        request = QueryRequest(sql=f"SELECT {select}", epsilon=1, max_groups_per_unit=1)
        measured = queries.measure(prepare(request)[1](release.policy), release)
        return [np.array([e.values, *e.interval(0.05)]) for e in measured.estimates.values()]

    return Case(purchases, run, rules, selects_keys, is_spread)


def heatmap(*, is_spread=False, **fields):
    def run(release):
        plan = plan_map(HeatmapRequest(**MAP | fields), release.policy)
        points = PointScan(release.session, release.policy, plan.binning)
        return dataclasses.astuple(release_maps(points, plan.design, release.meter))

    return Case(visits, run, is_spread=is_spread)


def synthetic_tracks(**fields):
    def run(release):
        plan = plan_tracks(TracksRequest(**TRACKS | fields), release.policy)
        model = measure_trips(
            plan.masked_trips(release.session, release.policy), plan, release.meter
        )
        histograms = (model.lengths, model.shapes, model.durations, model.hours, model.stays)
        return [
            *(histogram.counts for histogram in histograms if histogram),
            *(level.choices.shares for level in model.ngrams.levels),
            *(model.places.density, model.zones.density),
            *dataclasses.astuple(count_flows(model)),
        ]

    return Case(commutes, run, is_spread=True)


@cache
def purchases_with_deposits():
    """A deposit is at most the price. The awkward unit's are also missing, or above it."""
    return [rows | {"deposit": rows["price"] / 2} for rows in purchases()]


def synthetic_table(tables=purchases, stated=None, **rules):
    def run(release):
        fields = {"columns": ["shop", "price"]} | (stated or {})
        request = SynthesisRequest(method="dp", epsilon=1, **fields)
        plan = plan_release(PrivateSynthesisRequest.of(request), release.policy)
        model = synthesis.measure(release, plan)
        [rows] = model.batches(200, [], np.random.default_rng())
        return [model.total, model.capped_share, *map(str, rows.to_pydict().values())]

    return Case(tables, run, rules, selects_keys=True, is_spread=True)


def table_set(rules, *, selects_keys=False, **fields):
    def run(release):
        band = {"column": "price", "edges": [55, 60]}
        tables = {"tables": [[], ["shop"], ["band"], ["shop", "band"]], "variables": {"band": band}}
        design = design_set(TablesRequest(epsilon=1, **tables, **fields), release.policy)
        publication = Publication(design, measure_set(design, release))
        estimates = map(publication.estimate, design.wanted)
        return [np.array([e.values, *e.interval(0.05)]) for e in estimates]

    return Case(purchases, run, rules, selects_keys)


@cache
def purchases_with_a_rare_shop():
    """The worst unit counts towards a listed shop, and has a row in one that is not listed."""
    table, worst, awkward = purchases()
    return table, worst | {"shop": np.array(["a"] * 1023 + ["rare"])}, awkward


def proposal():
    def run(release):
        plan = plan_proposal(ProposalRequest(epsilon=1), release.policy)
        return [propose(plan, release).model_dump_json()]

    return Case(purchases_with_a_rare_shop, run, selects_keys=True)


SHOPS = {"shop": {"values": ["a", "b"]}}
COLUMNS = SHOPS | {"price": {"bounds": [0, 64]}, "weight": {"bounds": [0, 2]}}
DECLARED = {"columns": COLUMNS, "max_rows_per_unit": 2}
TIME = {"measure": "time", "time": MONTHS}
BY_SHOP = "FROM t GROUP BY shop"
QUERIES = {
    "declared count": query("COUNT(*) FROM t", **DECLARED),
    "declared sum and mean": query(f"SUM(price), AVG(price) {BY_SHOP}", **DECLARED),
    "declared weighted sum": query(f"SUM(price) {BY_SHOP}", weight="weight", **DECLARED),
    "declared variance": query("VARIANCE(price) FROM t", **DECLARED),
    "declared median": query("MEDIAN(price) FROM t", is_spread=True, **DECLARED),
    "undeclared count": query(f"COUNT(*) {BY_SHOP}", selects_keys=True),
    "undeclared sum": query(f"SUM(price) {BY_SHOP}", columns=SHOPS),
    "undeclared mean": query("AVG(price) FROM t", is_spread=True),
    "undeclared variance": query("VARIANCE(price) FROM t", is_spread=True),
    "undeclared median": query("MEDIAN(price) FROM t", is_spread=True),
}
SETS = {
    "declared set": table_set(DECLARED),
    "set of weighted sums": table_set(DECLARED | {"weight": "weight"}, sum="price"),
    "undeclared set": table_set({}, selects_keys=True),
    "subtotals": query(
        "COUNT(*), AVG(price) FROM t GROUP BY CUBE (shop, (price > 60))", **DECLARED
    ),
}
MAPS_AND_TRACKS = {
    "plain map": heatmap(method="plain"),
    "plain map of time": heatmap(method="plain", **TIME),
    "adaptive map": heatmap(grid=[32, 32]),
    "adaptive map of time": heatmap(grid=[96, 96], **TIME),
    "adaptive map of people": heatmap(measure="people", time=MONTHS, max_per_unit=1),
    "tracks by n-grams": synthetic_tracks(anchors=anchors(*STOPS)),
    "tracks on a graph": synthetic_tracks(
        anchors=anchors(*STOPS), edges=[[0, 1], [1, 2], [2, 3]], generator="graph", max_trips=2
    ),
}
STATED = {
    "columns": ["shop", "deposit", "price"],
    "orders": [["deposit", "price"]],
    "hierarchies": {"shop": [["a", "north"], ["b", "north"], ["c", "south"]]},
}
TABLES = {
    "declared table": synthetic_table(**DECLARED),
    "undeclared table": synthetic_table(),
    "table with an order and a hierarchy": synthetic_table(purchases_with_deposits, STATED),
}
PROPOSALS = {"proposal": proposal()}
CASES = QUERIES | SETS | MAPS_AND_TRACKS | PROPOSALS | TABLES
MECHANISMS = ["laplace", "gaussian"]
RELEASES = [(name, each) for name in CASES if name not in TABLES for each in MECHANISMS]
RELEASES += [(name, "gaussian") for name in TABLES]


@pytest.fixture(autouse=True)
def repeatable_post_processing(monkeypatch):
    """Models are sampled, which is no noise."""
    seeded = np.random.default_rng

    order_candidate_keys(monkeypatch)
    monkeypatch.setattr(np.random, "default_rng", lambda seed=0: seeded(seed))
    monkeypatch.setattr(aim, "_GUESS_ROWS", 2000)


@pytest.fixture(scope="module")
def neighbours(local_settings):
    """For a release: its charge and, for each added unit, its draws without and with that unit."""

    @cache
    def versions(tables):
        table, worst, awkward = tables()
        extended = {"worst": joined(worst, table), "awkward": joined(awkward, table)}
        stored = {unit: store(local_settings, pa.table(rows)) for unit, rows in extended.items()}
        return {None: store(local_settings, pa.table(table))} | stored

    def run(name, mechanism, *units, epsilon=EPSILON):
        case = CASES[name]

        def release(unit):
            version = versions(case.tables)[unit]
            policy = policy_for(version, privacy_unit="user", **case.rules)
            meter = meter_for(mechanism, epsilon, selects_keys=case.selects_keys)
            with local_release(local_settings, version, policy, meter) as paid:
                return case.release(paid), meter.cost

        (output, cost), draws = record(lambda: release(None))
        pairs = []
        for unit in units:
            (replayed, _), others = record(lambda unit=unit: release(unit), draws)
            np.testing.assert_equal(replayed, output, "An output depends on more than the noise.")
            assert [draw.scale for draw in others] == [draw.scale for draw in draws]
            pairs.append(list(zip(draws, others, strict=True)))
        return float(cost.epsilon if mechanism == "laplace" else cost.rho), *pairs

    return run


def plant_too_little_noise(monkeypatch, factor):
    """Past the meter, so that the release believes its noise to be as large as it should be."""
    add, choose = noise.add_noise, noise.noisy_max

    def less_noisy_max(scores, sensitivity, *budget):
        return choose(scores, sensitivity * factor, *budget)

    monkeypatch.setattr("veilstat.privacy.meter.noisy_max", less_noisy_max)
    monkeypatch.setattr(
        "veilstat.privacy.meter.add_noise",
        lambda wanted, exact: add(dataclasses.replace(wanted, scale=wanted.scale * factor), exact),
    )


@pytest.mark.parametrize(("name", "mechanism"), RELEASES)
def test_the_loss_is_at_most_the_charge_and_equals_it_at_worst(neighbours, name, mechanism):
    charge, worst, awkward = neighbours(name, mechanism, "worst", "awkward")
    assert 0 < privacy_loss(awkward, mechanism) <= charge
    assert privacy_loss(worst, mechanism) <= charge
    at_worst = privacy_loss(worst, mechanism, concentrated=CASES[name].is_spread)
    assert at_worst == pytest.approx(charge, rel=FLOORING)


@pytest.mark.parametrize(("name", "mechanism"), RELEASES)
def test_the_sum_catches_a_tenth_too_little_noise(neighbours, monkeypatch, name, mechanism):
    plant_too_little_noise(monkeypatch, 1 / 1.1)
    charge, worst = neighbours(name, mechanism, "worst")
    assert privacy_loss(worst, mechanism, concentrated=CASES[name].is_spread) > 1.09 * charge


@pytest.mark.parametrize("name", ["declared count", "plain map", "tracks on a graph"])
def test_the_sum_catches_a_unit_that_weighs_a_tenth_too_much(neighbours, monkeypatch, name):
    weight = ContributionBound.weight

    def too_heavy(bound, *sizes):
        return weight(dataclasses.replace(bound, limit=bound.limit * 11 // 10), *sizes)

    monkeypatch.setattr(ContributionBound, "weight", too_heavy)
    charge, worst = neighbours(name, "laplace", "worst")
    assert privacy_loss(worst, "laplace") > 1.09 * charge


@pytest.mark.parametrize("factor", [1, 1 / 2], ids=["honest", "half the noise"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize(
    ("name", "epsilon"),
    # These give each round a loss that so many draws can measure.
    [("plain map", 2), ("adaptive map", 2), ("adaptive map of time", 8), ("tracks by n-grams", 8)],
)
def test_the_observed_loss_is_within_the_charge_unless_the_noise_is_halved(
    neighbours, monkeypatch, name, epsilon, mechanism, factor
):
    plant_too_little_noise(monkeypatch, factor)
    charge, worst = neighbours(name, mechanism, "worst", epsilon=epsilon)
    assert (observed_loss(worst, mechanism, 4000 * EFFORT) <= charge) == (factor == 1)
