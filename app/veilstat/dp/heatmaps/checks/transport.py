"""Earth mover's distance between two rasters, with city-block ground distance.

On a raster that is a minimum-cost flow between adjacent cells. ADMM solves it with one cosine
transform a step, and brackets the answer between a feasible flow and a feasible potential.
"""

import numpy as np
from scipy import fft

from veilstat.core.arrays import Floats

_TOLERANCE = 0.01
_MAX_STEPS = 3000


def earth_movers_distance(first: Floats, second: Floats, width: float, height: float) -> float:
    """To within 1%, for rasters that each sum to 1 and have cells of `width` by `height`."""
    surplus = first - second
    costs = (height, width)
    eigenvalues = np.add.outer(*(2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in surplus.shape))
    eigenvalues[0, 0] = np.inf

    def balancing_potential(flows: list[Floats]) -> Floats:
        outflow = sum(np.diff(flows[axis], axis=axis, prepend=0, append=0) for axis in (0, 1))
        spectrum = fft.dctn(outflow - surplus, norm="ortho") / eigenvalues
        return np.asarray(fft.idctn(spectrum, norm="ortho"))

    sparse = [np.zeros_like(np.diff(surplus, axis=axis)) for axis in (0, 1)]
    debt = [flow.copy() for flow in sparse]
    step = np.abs(surplus).mean() / np.mean(costs)
    upper = 0.0
    for count in range(_MAX_STEPS):
        wanted = [sparse[axis] - debt[axis] for axis in (0, 1)]
        potential = balancing_potential(wanted)
        flows = [wanted[axis] + np.diff(potential, axis=axis) for axis in (0, 1)]
        for axis in (0, 1):
            target = 1.7 * flows[axis] - 0.7 * sparse[axis] + debt[axis]
            debt[axis] = np.clip(target, -step * costs[axis], step * costs[axis])
            sparse[axis] = target - debt[axis]
        if count % 25 == 0:
            upper = sum(costs[axis] * np.abs(flows[axis]).sum() for axis in (0, 1))
            if upper < 1e-12 * width:
                return 0.0
            lower = np.vdot(_flattened(potential / step, costs), surplus)
            if upper - lower <= _TOLERANCE * upper:
                break
    return float(upper)


def _flattened(potential: Floats, costs: tuple[float, float]) -> Floats:
    """The greatest function below `potential` that is nowhere steeper than the ground distance."""
    for axis, cost in enumerate(costs):
        ramp = np.expand_dims(cost * np.arange(potential.shape[axis]), 1 - axis)
        for _ in range(2):
            potential = np.flip(np.minimum.accumulate(potential - ramp, axis=axis) + ramp, axis)
    return potential
