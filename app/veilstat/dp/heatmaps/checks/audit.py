"""The censoring audit: attacks this release, and beside it one that is known to leak."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import shapely
from scipy import ndimage

from veilstat.core.arrays import Floats
from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.output import Output
from veilstat.core.spatial.frames import Frames
from veilstat.core.spatial.tilings import shapes_around_the_globe
from veilstat.dp.heatmaps.checks import reports
from veilstat.dp.heatmaps.checks.reconstruction import Surroundings, World, attack
from veilstat.dp.heatmaps.checks.schemas import (
    AuditFindings,
    CensoringAuditRequest,
    CensoringAuditResult,
)
from veilstat.dp.heatmaps.checks.simulation import CachedPoints, OwnerView, exact_maps, simulate
from veilstat.dp.heatmaps.mechanism import PointWeights
from veilstat.dp.heatmaps.plans import MapPlan, plan_map
from veilstat.engines.connection import ROWS_TABLE, storage_name
from veilstat.engines.duck import DuckSession
from veilstat.engines.points import Binning, PointScan
from veilstat.privacy.accounting import Cost
from veilstat.privacy.policy import Censoring, Rules, bind_policy

_SMOOTHING_IN_CELLS = 1.5
_POINTS_EACH = 10
_COLUMNS = _, _LATITUDE, _LONGITUDE, _TIME = (
    Column("unit", ColumnType.INTEGER),
    Column("latitude", ColumnType.NUMBER),
    Column("longitude", ColumnType.NUMBER),
    Column("time", ColumnType.TIMESTAMP),
)


@dataclass(frozen=True)
class _Worlds:
    empty: PointWeights
    """The rows outside the censored areas."""
    occupied: PointWeights
    """All rows and the planted people, with nothing dropped."""
    occupied_and_censored: PointWeights
    """The same rows, as a release reads them."""


def audit_censoring(
    view: OwnerView, request: CensoringAuditRequest, cost: Cost, output: Output
) -> CensoringAuditResult:
    plan = plan_map(request, view.policy)
    worlds = _worlds(view, plan, request.people)
    unmasked = replace(plan.design, method="plain", open_cells=plan.binning.tiling.present)

    def release(points: PointWeights) -> Floats:
        return simulate(points, plan.design, request.mechanism, cost)

    def mask_after_smoothing(points: PointWeights) -> Floats:
        noisy = simulate(points, unmasked, request.mechanism, cost)
        smooth = ndimage.gaussian_filter(noisy, _SMOOTHING_IN_CELLS, axes=(1, 2))
        return np.asarray(smooth * plan.design.open_cells)

    output.progress(0.05, "Attacking the release")
    findings = _audit(release, worlds.occupied_and_censored, worlds, plan, request.trials)
    output.progress(0.75, "Attacking a leaky release, as a control")
    control = _audit(mask_after_smoothing, worlds.occupied, worlds, plan, request.trials)
    result = CensoringAuditResult(**dict(findings), control=control)
    reports.audit(result, request.people).write(output.file("report.html"))
    return result


def _worlds(view: OwnerView, plan: MapPlan, people: int) -> _Worlds:
    planted, binning = _plant(view, plan, people)
    empty = CachedPoints(PointScan(view.session, view.policy, plan.binning))
    return _Worlds(
        empty=empty,
        occupied=CachedPoints(
            PointScan(
                view.session, view.uncensored, replace(plan.binning, areas=(), left_out=None)
            ),
            PointScan(
                planted.session, planted.uncensored, replace(binning, areas=(), left_out=None)
            ),
        ),
        occupied_and_censored=CachedPoints(
            empty, PointScan(planted.session, planted.policy, binning)
        ),
    )


def _audit(
    publish: Callable[[PointWeights], Floats],
    read: PointWeights,
    worlds: _Worlds,
    plan: MapPlan,
    trials: int,
) -> AuditFindings:
    """`read` is what this way of publishing reads when the areas are occupied."""
    surroundings = Surroundings(plan.design.open_cells, plan.withheld)

    def world(truth: PointWeights, points: PointWeights) -> World:
        releases = [surroundings.observe(publish(points)) for _ in range(trials)]
        return World(exact_maps(truth, plan).sum(axis=0), np.array(releases))

    attacks = attack(surroundings, world(worlds.occupied, read), world(worlds.empty, worlds.empty))
    unchanged = np.array_equal(exact_maps(read, plan), exact_maps(worlds.empty, plan))
    leaks = any(outcome.leaks for outcome in attacks)
    return AuditFindings(leaks=leaks, values_unchanged=unchanged, attacks=attacks)


def _plant(view: OwnerView, plan: MapPlan, people: int) -> tuple[OwnerView, Binning]:
    """A table of made-up people in the censored areas, with the same censoring and binning."""
    session, policy, random = view.session, view.policy, np.random.default_rng()
    units = np.arange(people).repeat(_POINTS_EACH if policy.unit else 1)
    longitudes, latitudes = _places(plan, len(units), random).T
    columns = [units, latitudes, longitudes, _times(plan.binning.frames, len(units), random)]
    table = pa.table(columns, names=[storage_name(i) for i in range(len(columns))])
    session.connection.register(ROWS_TABLE, table)

    censor = policy.rules.censor
    rules = Rules(
        privacy_unit="unit" if policy.unit else None,
        censor=censor and Censoring(latitude="latitude", longitude="longitude", area=censor.area),
    )
    binning = replace(
        plan.binning, latitude=_LATITUDE, longitude=_LONGITUDE, time=_TIME, filter=None
    )
    planted = DuckSession(session.connection, ("temp",), session.memory_bytes)
    return OwnerView(planted, bind_policy(rules, _COLUMNS)), binning


def _places(plan: MapPlan, count: int, random: np.random.Generator) -> Floats:
    """Evenly over the censored part of the box."""
    box = plan.binning.tiling.box
    censored = shapely.intersection(
        shapely.union_all(shapes_around_the_globe(plan.areas)),
        shapely.box(box.west, box.south, box.east, box.north),
    )
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(censored))
    areas = shapely.area(triangles)
    if not areas.sum():
        raise InvalidRequest("No censored area lies in the box. Check both.", field="censor")
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    chosen = corners[random.choice(len(areas), count, p=areas / areas.sum())]
    return np.asarray(np.einsum("pc,pcx->px", random.dirichlet(np.ones(3), count), chosen))


def _times(frames: Frames, count: int, random: np.random.Generator) -> pa.Array:
    weeks = timedelta(weeks=4)
    start = frames.start or (frames.end or datetime.now(UTC)) - weeks
    end = frames.end or start + weeks
    seconds = random.uniform(start.timestamp(), end.timestamp(), count)
    return pa.array((seconds * 1e6).astype(np.int64), pa.timestamp("us"))
