"""What the searches for relations share: the real rows, and how much must rest on a finding."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded
from veilstat.sdc.synthesis.encoding import Encoded
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.variables import Frame

LEAST_HOUSEHOLDS = 20
"""A relation is kept only if this many households bear it out."""
LEAST_HOLDERS = 3
"""No code, band or bound of a relation rests on fewer households than this."""
SLIPS = 0.005
"""The share of rows that may break most kinds of relation, as errors of entry do."""
SURPRISE = 30.0
"""A finding counts when chance would explain it less than once in e ** this many times."""


@dataclass(frozen=True)
class Evidence:
    columns: dict[str, Encoded]
    layout: Layout

    @cached_property
    def frame(self) -> Frame:
        return {name: column.cells for name, column in self.columns.items()}

    @cached_property
    def numeric(self) -> list[str]:
        """The columns whose numbers or times vary."""
        known = {
            name: cells.numbers[~np.isnan(cells.numbers)] for name, cells in self.frame.items()
        }
        return [name for name, numbers in known.items() if len(numbers) and np.ptp(numbers)]

    @property
    def homes(self) -> Coded:
        return Coded(self.layout.of_row, len(self.layout.sizes))

    def unit(self, name: str) -> str:
        kind = self.columns[name].variable.labels.type
        return "day" if pa.types.is_date(kind) else "second" if pa.types.is_timestamp(kind) else ""

    def households(self, rows: Flags) -> int:
        return int(np.count_nonzero(self.layout.sum(rows)))

    def some_rows(self, most: int) -> Integers:
        """In random order, and the same in every job, so that the same relations are found."""
        return np.random.default_rng(0).permutation(len(self.layout.of_row))[:most]

    def numbers(self, names: list[str], rows: Integers) -> Floats:
        return np.column_stack([self.frame[name].numbers[rows] for name in names])


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` that has the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    middle = float(low / 2 + high / 2)
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    rounded = (round(middle, digits - largest) for digits in range(15))
    return next((number for number in rounded if low <= number <= high), middle)
