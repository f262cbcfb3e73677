"""From coded rows to a model that holds only noisy values, and from that model to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags
from veilstat.core.coding import Coded, sum_by
from veilstat.dp.histograms import Measurer
from veilstat.dp.synthesis.aim import fit_marginals, round_count
from veilstat.dp.synthesis.columns import NoisyColumn
from veilstat.dp.synthesis.domains import Domain
from veilstat.dp.synthesis.estimation import FittedMarginals, MarginalView, Measurement
from veilstat.dp.synthesis.one_way import measure_one_ways
from veilstat.dp.synthesis.stated import OrderedPair, ParentColumn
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
    derived: tuple[OrderedPair | ParentColumn, ...] = ()
    """Each makes a column of the file from those before it."""
    output: tuple[str, ...] = ()
    """The file's columns, by default the model's own."""

    @classmethod
    def fit(cls, measurer: Measurer, domains: list[Domain], rng: np.random.Generator) -> Self:
        """Spends the rest of the charge. `rng` draws no noise: it only samples the model."""
        budget = measurer.meter.remaining
        tables = measure_one_ways(
            measurer, domains, budget * (_ONE_WAY if len(domains) > 1 else Fraction(1, 2))
        )
        precisions = [1 / table.variance.sum() for table in tables]
        total = max(1.0, float(np.average([t.counts.sum() for t in tables], weights=precisions)))

        later = measurer.standard_deviation(measurer.meter.remaining / round_count(len(domains)))
        columns, singles, rows = [], [], []
        for position, (domain, table) in enumerate(zip(domains, tables, strict=True)):
            column = NoisyColumn.read(domain, table.noisy, table.counts, total, later)
            counts, variance = (
                sum_by(column.classes, each, len(column.within))
                for each in (table.counts, table.variance)
            )
            view = MarginalView.whole((position,), [len(counts)])
            columns.append(column)
            singles.append(Measurement(view, counts, variance))
            rows.append(Coded(column.classes[domain.rows.codes], len(counts)))
        positions = [column.positions for column in columns]
        estimate, measurements = fit_marginals(measurer, rows, positions, singles, total, rng)
        return cls(columns, measurements, estimate, total)

    @property
    def variables(self) -> dict[str, Variable]:
        """The columns of the file."""
        made = {each.variable.name: each.variable for each in (*self.columns, *self.derived)}
        return {name: made[name] for name in self.output or made}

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
        drawn = self.estimate.sample(rows, rng, balanced=True)
        columns = {
            c.variable.name: (c, classes) for c, classes in zip(self.columns, drawn, strict=True)
        }
        frame = {
            name: column.draw(classes, even_shares([classes, *drawn], rows, rng), rng)
            for name, (column, classes) in columns.items()
        }
        # A class may straddle a rule's threshold. Mending rows within it keeps the class's share.
        ruled = {name for rule in rules for name in rule.columns}
        for each in reversed(self.derived):
            ruled |= each.sources if each.variable.name in ruled else set()
        for _ in range(_MENDS if rules else 0):
            broken = np.flatnonzero(~_keeps(self._completed(frame), rules))
            for name in sorted(ruled & set(columns)):
                column, classes = columns[name]
                frame[name].put(broken, column.draw(classes[broken], rng.random(len(broken)), rng))
        return self._completed(frame)

    def _completed(self, drawn: Frame) -> Frame:
        frame = dict(drawn)
        for each in self.derived:
            frame[each.variable.name] = each.cells(frame)
        return frame


def _keeps(frame: Frame, rules: list[BoundRule]) -> Flags:
    flags = np.ones(len(next(iter(frame.values())).levels), dtype=np.bool_)
    for rule in rules:
        flags &= rule.holds(frame)
    return flags
