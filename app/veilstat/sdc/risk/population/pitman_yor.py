"""The Pitman-Yor model, which extrapolates from class sizes alone."""

import numpy as np
from scipy import optimize, special

from veilstat.core.arrays import Floats, Integers


def stays_unique(class_sizes: Integers, population: float) -> float:
    """The probability that somebody who is unique in the sample is unique in the population."""
    people = int(class_sizes.sum())
    if len(class_sizes) == people:
        return 1.0
    discount, strength = _fit(class_sizes)
    # The product, over each further person m, of 1 - (1 - discount) / (strength + m).
    start, end = (special.poch(strength + m, discount - 1) for m in (people, population))
    return min(float(end / start), 1.0)


def _fit(class_sizes: Integers) -> tuple[float, float]:
    """The most likely discount and strength."""
    sizes, classes = np.unique(class_sizes, return_counts=True)
    people, earlier = class_sizes.sum(), np.arange(1, len(class_sizes))

    def cost(parameters: Floats) -> float:
        discount, strength = parameters[0], np.exp(parameters[1]) - parameters[0]
        openings = np.log(strength + discount * earlier).sum()
        growth = classes @ (special.gammaln(sizes - discount) - special.gammaln(1 - discount))
        arrivals = special.gammaln(strength + people) - special.gammaln(strength + 1)
        return float(arrivals - openings - growth)

    start = [0.3, np.log(len(class_sizes))]
    best = optimize.minimize(cost, start, method="Nelder-Mead", bounds=[(0, 0.999), (-5, 22)])
    return float(best.x[0]), float(np.exp(best.x[1]) - best.x[0])
