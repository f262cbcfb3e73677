"""The censoring audit: attacks this release, and beside it one that is known to leak."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from veilstat.core.arrays import Floats
from veilstat.dp.heatmaps.checks import reports
from veilstat.dp.heatmaps.checks.planting import plant
from veilstat.dp.heatmaps.checks.reconstruction import Surroundings, World, attack
from veilstat.dp.heatmaps.checks.schemas import AuditFindings, AuditJob, CensoringAuditResult
from veilstat.dp.heatmaps.mechanism import Masses
from veilstat.dp.heatmaps.plans import MapPlan, plan_map
from veilstat.engines.points import PointScan
from veilstat_server.features.heatmaps.rehearsal import (
    Remembered,
    Stage,
    exact_maps,
    rehearse,
    staged,
)
from veilstat_server.jobs.kinds import JobContext

_SMOOTHING_IN_CELLS = 1.5


@dataclass(frozen=True)
class _Worlds:
    empty: Masses
    """The rows outside the censored areas."""
    occupied: Masses
    """All rows and the planted people, with nothing dropped."""
    occupied_and_censored: Masses
    """The same rows, as a release reads them."""


def run(pinned: AuditJob, job: JobContext) -> CensoringAuditResult:
    request = pinned.request
    with staged(pinned, job) as stage:
        plan = plan_map(request, stage.policy)
        worlds = _worlds(stage, plan, request.people)
        unmasked = replace(plan.recipe, method="plain", open_cells=plan.binning.tiling.present)

        def release(points: Masses) -> Floats:
            return rehearse(points, plan.recipe, request.mechanism, pinned.cost)

        def mask_after_smoothing(points: Masses) -> Floats:
            noisy = rehearse(points, unmasked, request.mechanism, pinned.cost)
            smooth = ndimage.gaussian_filter(noisy, _SMOOTHING_IN_CELLS, axes=(1, 2))
            return np.asarray(smooth * plan.recipe.open_cells)

        job.progress(0.05, "Attacking the release")
        findings = _audit(release, worlds.occupied_and_censored, worlds, plan, request.trials)
        job.progress(0.75, "Attacking a leaky release, as a control")
        control = _audit(mask_after_smoothing, worlds.occupied, worlds, plan, request.trials)
    result = CensoringAuditResult(**dict(findings), control=control)
    reports.audit(result, request.people).write(job.file("report.html"))
    return result


def _worlds(stage: Stage, plan: MapPlan, people: int) -> _Worlds:
    session, policy, binning = plant(stage.session, stage.policy, plan, people)
    planted = Stage(session, policy)
    empty = Remembered(PointScan(stage.session, stage.policy, plan.binning))
    return _Worlds(
        empty=empty,
        occupied=Remembered(
            PointScan(stage.session, stage.uncensored, replace(plan.binning, areas=())),
            PointScan(session, planted.uncensored, replace(binning, areas=())),
        ),
        occupied_and_censored=Remembered(empty, PointScan(session, policy, binning)),
    )


def _audit(
    publish: Callable[[Masses], Floats], read: Masses, worlds: _Worlds, plan: MapPlan, trials: int
) -> AuditFindings:
    """`read` is what this way of publishing reads when the areas are occupied."""
    surroundings = Surroundings(plan.recipe.open_cells, plan.withheld)

    def world(truth: Masses, points: Masses) -> World:
        releases = [surroundings.observe(publish(points)) for _ in range(trials)]
        return World(exact_maps(truth, plan).sum(axis=0), np.array(releases))

    attacks = attack(surroundings, world(worlds.occupied, read), world(worlds.empty, worlds.empty))
    unchanged = np.array_equal(exact_maps(read, plan), exact_maps(worlds.empty, plan))
    leaks = any(outcome.leaks for outcome in attacks)
    return AuditFindings(leaks=leaks, values_unchanged=unchanged, attacks=attacks)
