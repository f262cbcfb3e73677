"""Brings a population to known margins: first the sample's weights, then the households drawn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csc_array, csr_array

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.rules import Check
from veilstat.sdc.synthesis.schemas import Margin
from veilstat.sdc.synthesis.variables import Frame, Variable

_TOLERANCE = 0.01
_PROPOSALS = 4_000
_PATIENCE = 5
_MAX_ROUNDS = 400


@dataclass(frozen=True)
class Margins:
    cells: list[list[Check]]
    counts: Floats

    @classmethod
    def bind(cls, margins: list[Margin], variables: dict[str, Variable]) -> Self:
        cells = [
            [Check.bind(c, variables[c.column], "margins") for c in margin.conditions()]
            for margin in margins
        ]
        return cls(cells, np.array([margin.count for margin in margins]))

    def describe(self, index: int) -> str:
        return " and ".join(str(check.condition) for check in self.cells[index])

    def members(self, frame: Frame, layout: Layout) -> csr_array:
        """For each household and margin, how many members count towards it."""
        tested: dict[str, Flags] = {}
        households = []
        for cell in self.cells:
            inside = np.ones(len(layout.of_row), dtype=np.bool_)
            for check in cell:
                if (key := str(check.condition)) not in tested:
                    tested[key] = check.holds(frame)
                inside &= tested[key]
            households.append(layout.of_row[inside])
        starts = np.cumsum([0] + [len(column) for column in households])
        entries = np.ones(starts[-1]), np.concatenate(households), starts
        matrix = csc_array(entries, shape=(len(layout.sizes), len(self.cells))).tocsr()
        matrix.sum_duplicates()
        return matrix

    def rake(self, frame: Frame, layout: Layout, weights: Floats) -> Floats:
        """A factor for each household's weight, as near to 1 as meets the margins.

        This is generalised raking (Deville and Särndal 1992), solved through its dual.
        """
        members = self.members(frame, layout)
        if len(lacking := np.flatnonzero((members.sum(axis=0) == 0) & (self.counts > 0))):
            raise InvalidRequest(
                f"No real row has {self.describe(lacking[0])}, so that margin cannot be met. Check "
                "its spelling, or join it with a neighbouring margin.",
                field="margins",
            )
        scale = self._scale(members, layout, weights)
        start, total = weights * scale, weights.sum() * scale
        steps = np.sqrt(total / (members.power(2).T @ start + 1))

        def factors(scaled: Floats) -> Floats:
            result: Floats = np.exp(np.clip(members @ (scaled * steps), -30, 30))
            return result

        def dual(scaled: Floats) -> tuple[float, Floats]:
            raked = start * factors(scaled)
            value = raked.sum() - self.counts @ (scaled * steps)
            return value / total, (members.T @ raked - self.counts) * steps / total

        options = {"maxiter": 500, "ftol": 1e-14, "gtol": 1e-8}
        best = minimize(dual, np.zeros(len(steps)), jac=True, method="L-BFGS-B", options=options)
        misses = np.abs(members.T @ (start * factors(best.x)) - self.counts)
        if (misses := misses / (_TOLERANCE * self.counts + 1)).max() > 1:
            raise InvalidRequest(
                f"The margins cannot all be met; {self.describe(misses.argmax())} is furthest off. "
                "Check that tables of the same people have the same total, or join small cells.",
                field="margins",
            )
        return scale * factors(best.x)

    def _scale(self, members: csr_array, layout: Layout, weights: Floats) -> float:
        """Margins that count everybody once state the population's size.

        Raking alone would reach that size by favouring large households.
        """
        tables: dict[frozenset[str], list[int]] = {}
        for index, cell in enumerate(self.cells):
            tables.setdefault(frozenset(c.condition.column for c in cell), []).append(index)
        for indices in tables.values():
            if np.array_equal(members[:, indices].sum(axis=1), layout.sizes):
                return float(max(self.counts[indices].sum(), 1) / (weights @ layout.sizes))
        return 1.0


def exchange(
    members: csr_array, kinds: Integers, chosen: Flags, targets: Floats, rng: np.random.Generator
) -> Flags:
    """Swap chosen households for spare ones of the same kind while that nears the targets."""
    chosen = chosen.copy()
    gaps = targets - members.T @ chosen
    stalled = 0
    for _ in range(_MAX_ROUNDS):
        if stalled == _PATIENCE or np.abs(gaps).max() < 0.5:
            break
        leaving, entering = _pairs(kinds, chosen, rng)
        changes = members[entering] - members[leaving]
        gains = 2 * (changes @ gaps) - changes.power(2).sum(axis=1)
        helpful = np.flatnonzero(gains > 1e-9)[:300]
        stalled = 0 if len(helpful) else stalled + 1
        for pair, change in zip(helpful, changes[helpful].toarray(), strict=True):
            if 2 * change @ gaps > change @ change:
                gaps -= change
                chosen[leaving[pair]], chosen[entering[pair]] = False, True
    return chosen


def _pairs(kinds: Integers, chosen: Flags, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """Random pairs of a chosen and a spare household of one kind, with none in two pairs."""
    some = rng.permutation(len(kinds))[: 8 * _PROPOSALS]
    some = some[np.argsort(kinds[some], kind="stable")]
    first, second = some[: len(some) // 2 * 2].reshape(-1, 2).T
    mixed = rng.permutation(
        np.flatnonzero((kinds[first] == kinds[second]) & (chosen[first] != chosen[second]))
    )
    first, second = first[mixed], second[mixed]
    return np.where(chosen[first], first, second), np.where(chosen[first], second, first)
