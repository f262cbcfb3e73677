"""Stepwise least squares: the few columns of a wide table that explain one of them."""

from dataclasses import dataclass

import numpy as np

from veilstat.core.arrays import Flags, Floats, Integers

_MOST_TERMS = 60
_NARROW = 40
_NEARLY = 0.01
_PATIENCE = {True: (2, _NARROW), False: (0, 4)}
"""How many terms are tried that explain nothing by themselves, as two may together. That is by
whether the table is narrow, and then by whether the target is nearly explained already."""
_SIGNIFICANT = 25.0
"""The square of the t statistic that a term needs."""
_EXACT = 1e-24
_COLLINEAR = 1e-13


@dataclass(frozen=True)
class LinearFit:
    columns: Integers
    coefficients: Floats
    errors: Floats
    """The coefficients' standard errors."""
    residuals: Floats
    """Of every row, weighted."""
    unexplained: float
    """The share of the variance."""


class Stepwise:
    def __init__(self, design: Floats) -> None:
        self._design = design - design.mean(axis=0)
        self._squares = self._design**2

    def fit(self, target: int, weights: Floats, candidates: Flags) -> LinearFit | None:
        """`weights` multiply the rows, and leave out those with 0."""
        rows = int(np.count_nonzero(weights))
        if rows < 4:
            return None
        constant = weights / np.linalg.norm(weights)
        outcome = self._design[:, target] * weights
        outcome -= constant * (constant @ outcome)
        chosen = self._forward(outcome, weights, constant, candidates, rows)
        terms = self._design[:, chosen] * weights[:, None]
        terms -= np.outer(constant, constant @ terms)
        norms, total = np.linalg.norm(terms, axis=0), outcome @ outcome
        basis, triangle = np.linalg.qr(terms / norms)
        projected = basis.T @ outcome
        variance = max(np.square(outcome - basis @ projected).sum(), _EXACT * total)
        variance /= rows - len(chosen) - 1
        kept = np.arange(len(chosen))
        while len(kept):
            inverse = np.linalg.pinv(triangle[:, kept])
            scaled, errors = inverse @ projected, np.sqrt(variance * np.square(inverse).sum(axis=1))
            strengths = np.square(scaled / errors)
            if strengths.min() >= _SIGNIFICANT:
                coefficients = scaled / norms[kept]
                residuals = outcome - terms[:, kept] @ coefficients
                unexplained = residuals @ residuals / total
                errors /= norms[kept]
                return LinearFit(chosen[kept], coefficients, errors, residuals, unexplained)
            kept = np.delete(kept, strengths.argmin())
        return None

    def _forward(
        self, outcome: Floats, weights: Floats, constant: Floats, candidates: Flags, rows: int
    ) -> Integers:
        """Add the column that explains most of what is left, while that is more than chance."""
        whole = weights**2 @ self._squares
        norms = whole - ((constant * weights) @ self._design) ** 2
        basis, left, total = constant[None, :], outcome.copy(), outcome @ outcome
        products = (left * weights) @ self._design
        chosen: list[int] = []
        idle, patience = 0, _PATIENCE[len(candidates) <= _NARROW]
        while len(chosen) < min(_MOST_TERMS, rows // 3) and left @ left > _EXACT * total:
            usable = candidates & (norms > _COLLINEAR * whole)
            usable[chosen] = False
            gains = np.where(usable, products**2 / np.where(usable, norms, 1), 0)
            best = int(gains.argmax())
            idle += bool(gains[best] * rows < _SIGNIFICANT / 2 * (left @ left))
            if idle > patience[bool(left @ left < _NEARLY * total)] or not usable[best]:
                break
            direction = self._design[:, best] * weights
            for _ in range(2):  # once leaves too much rounding error
                direction -= (basis @ direction) @ basis
            direction /= np.linalg.norm(direction)
            overlaps, step = (direction * weights) @ self._design, direction @ left
            products, norms = products - step * overlaps, norms - overlaps**2
            basis, left = np.vstack([basis, direction]), left - step * direction
            chosen.append(best)
        return np.array(chosen, dtype=np.intp)
