"""Disclosure risk of synthetic data: exact copies, and the distance to closest record.

People resemble each other, so some matches are innocent. Real records that the model never saw
show how many. Without a holdout, each real household in turn stands in for one, and is compared
with all the others.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_column, code_values, combine
from veilstat.sdc.synthesis.schemas import (
    ClosestRecordDistances,
    Copies,
    Disclosure,
    NearestRecords,
)
from veilstat.sdc.synthesis.survey import HouseholdSample, Survey
from veilstat.sdc.synthesis.variables import to_amounts

_QUERIES = 500
_MAX_CELLS_COMPARED = 1_500_000
_ROWS_AT_ONCE = 1_000
_STEPS = 100
"""The distance between two different categories, or between the two ends of an ordered column."""
_NO_NUMBER = 255


@dataclass(frozen=True)
class Audit:
    survey: Survey
    synthetic: HouseholdSample
    holdout: HouseholdSample | None
    rng: np.random.Generator

    @cached_property
    def disclosure(self) -> Disclosure:
        synthetic, held_out = self.closest_record_distances
        nearer = np.sign(held_out[None, :] - synthetic[:, None]).mean()
        return Disclosure(
            copied_records=self.copied_records(),
            copied_households=self.copied_households(),
            nearest_record=NearestRecords(
                synthetic=_summary(synthetic), holdout=_summary(held_out), closer=(1 + nearer) / 2
            ),
        )

    def copied_records(self) -> Copies:
        real, synthetic, held = self._parts(combine(self._columns.values()))
        counts = real.counts()
        matches = counts[held.codes]
        if self.holdout is None:
            at_home = combine([real, self.survey.sample.households])
            matches = matches - at_home.counts()[at_home.codes]
        return _copies(counts[synthetic.codes] == 1, matches == 1, self._held.weights)

    def copied_households(self) -> Copies | None:
        survey = self.survey
        if not survey.sample.layout.has_families:
            return None
        names = [survey.stratum.name, *survey.member_columns]
        if survey.roles.age is None:
            names = survey.roles.modelled
        parts = [self._parts(self._columns[name]) for name in names if name in self._columns]
        layouts = survey.sample.layout, self.synthetic.layout, self._held.layout
        real, synthetic, held = (
            layout.signatures([part[index].codes for part in parts])
            for index, layout in enumerate(layouts)
        )
        signatures, counts = np.unique(real, return_counts=True)
        others = signatures if self.holdout else signatures[counts > 1]
        weights = self._held.weights[layouts[2].heads]
        return _copies(np.isin(synthetic, signatures), np.isin(held, others), weights)

    @cached_property
    def closest_record_distances(self) -> tuple[Floats, Floats]:
        """For some synthetic and some held-out records, the distance to the closest real one."""
        sample, held = self.survey.sample, self._held
        most = max(1_000, _MAX_CELLS_COMPARED // len(self._columns))
        real = self.rng.permutation(len(sample.weights))[:most]
        made = self.rng.integers(len(self.synthetic.weights), size=_QUERIES)
        apart = self.rng.choice(len(held.weights), _QUERIES, p=held.weights / held.weights.sum())
        columns = []
        for name, coded in self._columns.items():
            ordered = self.survey.variables[name].ordered
            values = Coded(self._ranks(name), 256) if ordered else coded
            of_real, of_made, of_apart = self._parts(values)
            asked = np.append(of_made.codes[made], of_apart.codes[apart])
            columns.append((ordered, of_real.codes, *np.unique(asked, return_inverse=True)))
        farthest, homes = _STEPS * len(columns), sample.layout.of_row
        least = np.ones(2 * _QUERIES)
        for rows in np.array_split(real, 1 + len(real) // _ROWS_AT_ONCE):
            summed = np.zeros((2 * _QUERIES, len(rows)), dtype=np.uint32)
            for ordered, real_codes, distinct, which in columns:
                gaps = np.abs(distinct[:, None] - real_codes[rows])
                gaps = np.minimum(gaps, _STEPS) if ordered else (gaps > 0) * _STEPS
                summed += gaps.astype(np.uint8)[which]
            if self.holdout is None:
                summed[_QUERIES:][homes[apart][:, None] == homes[rows]] = farthest
            least = np.minimum(least, summed.min(axis=1) / farthest)
        return least[:_QUERIES], least[_QUERIES:]

    @property
    def _held(self) -> HouseholdSample:
        return self.holdout or self.survey.sample

    @cached_property
    def _stacked(self) -> pa.Table:
        samples = [self.survey.sample, self.synthetic, *([self.holdout] if self.holdout else [])]
        tables = [sample.table.select(self.survey.roles.modelled) for sample in samples]
        return pa.concat_tables(tables, promote_options="permissive")

    @cached_property
    def _columns(self) -> dict[str, Coded]:
        """Real, synthetic and held-out rows in one coding. `15` and `15.0` are one number."""
        columns = {}
        for name in self._stacked.column_names:
            coded, values = code_values(self._stacked[name])
            numbers = to_amounts(values)
            merged = combine(
                [
                    code_column(pa.array(numbers)),
                    Coded(np.isnan(numbers) * np.arange(coded.size), coded.size),
                ]
            )
            missing = int(np.isnan(numbers).sum())
            columns[name] = Coded(merged.codes[coded.codes], merged.size, merged.size - missing)
        return columns

    def _ranks(self, name: str) -> Integers:
        """Percentiles among the real numbers, so that skew and outliers do not hide distances."""
        coded = self._columns[name]
        counts = self._parts(coded)[0].counts()[: coded.missing]
        ranks = np.full(coded.size, _NO_NUMBER, dtype=np.int16)
        ranks[: coded.missing] = _STEPS * (np.cumsum(counts) - counts / 2) / max(1, counts.sum())
        return ranks[coded.codes]

    def _parts(self, coded: Coded) -> tuple[Coded, Coded, Coded]:
        """The real rows, the synthetic ones, and the held-out ones or else the real again."""
        ends = np.cumsum([len(self.survey.sample.weights), len(self.synthetic.weights)])
        real, synthetic, held = (Coded(part, coded.size) for part in np.split(coded.codes, ends))
        return real, synthetic, held if self.holdout else real


def _copies(synthetic: Flags, held_out: Flags, weights: Floats) -> Copies:
    made, chance = float(synthetic.mean()), float(np.average(held_out, weights=weights))
    return Copies(synthetic=made, holdout=chance, excess=made - chance)


def _summary(distances: Floats) -> ClosestRecordDistances:
    low, middle = np.quantile(distances, [0.05, 0.5])
    return ClosestRecordDistances(fifth_percentile=low, median=middle)
