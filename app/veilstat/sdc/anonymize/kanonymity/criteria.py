"""What every released equivalence class must satisfy: k, and l, t and a risk if asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_column, code_values, combine, sum_by
from veilstat.core.conversion import ArrowColumn, to_text
from veilstat.core.equivalence import count_people
from veilstat.sdc.risk.diversity import ValueCounts, attribute_people
from veilstat.sdc.risk.individual import individual_risk

ROUNDING = 1e-12
SUPPRESSED = "*"


@dataclass(frozen=True)
class Sensitive:
    values: Coded
    blank: Flags
    """For each value, whether it is empty or suppressed, and so adds nothing to l."""
    ordered: bool
    totals: Integers | None = None
    """People by value in the whole table, where the records are only a part of it."""


@dataclass(frozen=True)
class Criteria:
    """The thresholds, and what they need to know of each record."""

    k: int
    weights: Integers
    """The rows that each record stands for."""
    units: Coded | None = None
    sensitive: Sequence[Sensitive] = ()
    diversity: float | None = None
    diversity_kind: Literal["distinct", "entropy"] = "distinct"
    closeness: float | None = None
    risk: float | None = None
    sampling_weights: Floats | None = None
    """Of each of a record's rows. Given with `risk`."""

    @property
    def counts_suffice(self) -> bool:
        """Whether any k people pass, whoever they are."""
        return not self.sensitive and self.risk is None

    def take(self, records: Integers | Flags, weights: Integers | None = None) -> Self:
        """For some of the records, as a table of their own."""
        return replace(
            self,
            weights=self.weights[records] if weights is None else weights,
            units=self.units and self.units.take(records),
            sensitive=[replace(one, values=one.values.take(records)) for one in self.sensitive],
            sampling_weights=None
            if self.sampling_weights is None
            else self.sampling_weights[records],
        )

    def anchored(self) -> Self:
        """With t measured against these records, whichever of them are taken later."""
        anchored = [
            replace(one, totals=self._people(one.values)) if one.totals is None else one
            for one in self.sensitive
        ]
        return replace(self, sensitive=anchored)

    def distinctions(self) -> list[Coded]:
        """The columns on which rows must agree to be one record."""
        columns = [one.values for one in self.sensitive] + ([self.units] if self.units else [])
        if self.sampling_weights is not None:
            columns.append(code_column(pa.array(self.sampling_weights)))
        return columns

    def large_enough(self, classes: Coded) -> Flags:
        return self._people(classes) >= self.k

    def passes(self, classes: Coded) -> Flags:
        """A flag for each class, none of which may be empty."""
        passed = self.large_enough(classes)
        if self.risk is not None and self.sampling_weights is not None:
            passed &= self._risks(classes, self.sampling_weights) <= self.risk
        for one in self.sensitive if passed.any() else ():
            counts = self._value_counts(classes, one)
            if self.diversity is not None:
                entropy = self.diversity_kind == "entropy"
                diversity = counts.entropy_l() if entropy else counts.distinct_l()
                passed &= diversity[: classes.size] >= self.diversity
            if self.closeness is not None:
                passed &= counts.t(ordered=one.ordered)[: classes.size] <= self.closeness + ROUNDING
        return passed

    def _risks(self, classes: Coded, sampling_weights: Floats) -> Floats:
        amounts = sampling_weights * self.weights
        if self.units is not None:  # a person counts once, with their mean weight
            members = combine([classes, self.units])
            amounts /= sum_by(members.codes, self.weights, members.size)[members.codes]
        return individual_risk(self._people(classes), sum_by(classes.codes, amounts, classes.size))

    def _people(self, groups: Coded) -> Integers:
        if self.units is not None:
            return count_people(groups, self.units)
        return sum_by(groups.codes, self.weights, groups.size).astype(np.int64)

    def _value_counts(self, classes: Coded, sensitive: Sensitive) -> ValueCounts:
        cells = combine([classes, sensitive.values])
        records, counts = cells.representatives(), self._people(cells)
        owners, values = classes.codes[records], sensitive.values.codes[records]
        attributed, size = counts * ~sensitive.blank[values], classes.size
        if self.diversity is not None:
            attributed = attribute_people(cells, attributed, classes, self.units)
        if sensitive.totals is not None and self.closeness is not None:
            # The rest of the table joins as one more class, so that the totals are the whole's.
            rest = sensitive.totals - sum_by(values, counts, sensitive.values.size).astype(np.int64)
            if len(others := np.flatnonzero(rest > 0)):
                owners = np.append(owners, np.full(len(others), classes.size))
                values, counts = np.append(values, others), np.append(counts, rest[others])
                attributed, size = np.append(attributed, rest[others]), size + 1
        return ValueCounts(owners, values, counts, attributed, size)


def code_sensitive(column: ArrowColumn) -> tuple[Coded, Flags]:
    """The codes, and for each whether it is an empty or suppressed cell."""
    coded, values = code_values(column)
    return coded, np.array(pc.is_in(to_text(values).fill_null(""), pa.array(["", SUPPRESSED])))
