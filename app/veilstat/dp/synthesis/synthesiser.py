"""From coded rows to a model that holds only noisy values, and from that model to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags
from veilstat.core.coding import Coded
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis.aim import fit_marginals, round_count
from veilstat.dp.synthesis.columns import NoisyColumn
from veilstat.dp.synthesis.domains import Domain
from veilstat.dp.synthesis.estimation import FittedMarginals, Measurement
from veilstat.sdc.synthesis.draws import BATCH_ROWS, even_shares
from veilstat.sdc.synthesis.rules import BoundRule
from veilstat.sdc.synthesis.variables import Frame, Variable

_ONE_WAY = Fraction(15, 100)
_MENDS = 12
_REDRAWS = 20
_LEAST_TRIES = 5_000


@dataclass(frozen=True)
class PrivateModel:
    """Everything here is public or noisy, so whatever is drawn from it is free."""

    columns: list[NoisyColumn]
    measurements: list[Measurement]
    estimate: FittedMarginals
    total: float
    """The noisy number of rows, under the cap on each unit's."""
    capped_share: float = 0
    """How much of all rows' weight was taken by a cap that the service chose."""
    is_total_known: bool = True

    @classmethod
    def fit(cls, measurer: Measurer, domains: list[Domain], rng: np.random.Generator) -> Self:
        """Spends the rest of the charge. `rng` draws no noise: it only samples the model."""
        budget = measurer.meter.remaining
        one_way = budget * (_ONE_WAY if len(domains) > 1 else Fraction(1, 2))
        # These shares give the least summed error over tables of unequal size.
        weights = [round(10 * domain.rows.size ** (2 / 3)) for domain in domains]
        tables = [
            measurer.measure(measurer.exact([domain.rows]), one_way * weight / sum(weights))
            for domain, weight in zip(domains, weights, strict=True)
        ]
        precisions = [1 / (len(table.counts) * table.standard_deviation**2) for table in tables]
        total = max(1.0, float(np.average([t.counts.sum() for t in tables], weights=precisions)))

        later = measurer.standard_deviation((budget - one_way) / round_count(len(domains)))
        columns, singles, rows = [], [], []
        for position, (domain, table) in enumerate(zip(domains, tables, strict=True)):
            column = NoisyColumn.read(domain, table, total, later)
            counts = np.bincount(column.classes, table.counts).astype(np.float64)
            variance = np.bincount(column.classes).astype(np.float64) * table.standard_deviation**2
            columns.append(column)
            singles.append(Measurement((position,), counts, variance))
            rows.append(Coded(column.classes[domain.rows.codes], len(counts)))
        estimate, measurements = fit_marginals(measurer, rows, singles, total, rng)
        return cls(columns, measurements, estimate, total)

    @property
    def variables(self) -> dict[str, Variable]:
        return {column.variable.name: column.variable for column in self.columns}

    def batches(
        self, rows: int, rules: list[BoundRule], rng: np.random.Generator
    ) -> Iterator[pa.Table]:
        """Rows that break a rule are drawn again. If the model has next to none that keep the
        rules, there are fewer rows than were asked for: the budget is spent, so this never fails.
        """
        for start in range(0, rows, BATCH_ROWS):
            frame = self._draw(min(BATCH_ROWS, rows - start), rules, rng)
            broken = np.flatnonzero(~_keeps(frame, rules))
            for _ in range(_REDRAWS):
                if not len(broken):
                    break
                spares = self._draw(min(BATCH_ROWS, max(_LEAST_TRIES, 3 * len(broken))), rules, rng)
                sound = np.flatnonzero(_keeps(spares, rules))[: len(broken)]
                for name, cells in frame.items():
                    cells.put(broken[: len(sound)], spares[name].take(sound))
                broken = broken[len(sound) :]
            table = pa.table({name: v.decode(frame[name]) for name, v in self.variables.items()})
            yield table.filter(_keeps(frame, rules))

    def _draw(self, rows: int, rules: list[BoundRule], rng: np.random.Generator) -> Frame:
        drawn = self.estimate.sample(rows, rng)
        columns = {
            c.variable.name: (c, classes) for c, classes in zip(self.columns, drawn, strict=True)
        }
        frame = {
            name: column.draw(classes, even_shares([classes, *drawn], rows, rng), rng)
            for name, (column, classes) in columns.items()
        }
        # A class may straddle a rule's threshold. Mending rows within it keeps the class's share.
        for _ in range(_MENDS if rules else 0):
            broken = np.flatnonzero(~_keeps(frame, rules))
            for name in {name for rule in rules for name in rule.columns}:
                column, classes = columns[name]
                frame[name].put(broken, column.draw(classes[broken], rng.random(len(broken)), rng))
        return frame


def _keeps(frame: Frame, rules: list[BoundRule]) -> Flags:
    flags = np.ones(len(next(iter(frame.values())).levels), dtype=np.bool_)
    for rule in rules:
        flags &= rule.holds(frame)
    return flags
