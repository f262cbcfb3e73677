"""A published table as tidy rows, and as a cross-table with its margins."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa
from openpyxl import Workbook

from veilstat.core.arrays import Floats
from veilstat.core.conversion import to_text
from veilstat.core.reports.formats import number
from veilstat.core.reports.workbooks import SHEET_ROWS, add_sheet
from veilstat.dp.tables.design import title
from veilstat.dp.tables.publication import Publication
from veilstat.dp.tables.variables import OTHER, TableVariable
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.estimate import ALPHA

TOTAL, MISSING = "Total", "(missing)"
_HEADING_ROWS = 5


@dataclass(frozen=True, eq=False)
class TableFile:
    name: str
    publication: Publication
    variables: Sequence[TableVariable]

    @cached_property
    def figures(self) -> tuple[Floats, Floats, Floats]:
        """Each cell's value and the ends of its interval. NaN is hidden by the noise."""
        estimate = self.publication.estimate(self.variables)
        low, high = (np.where(np.isfinite(end), end, np.nan) for end in estimate.interval(ALPHA))
        return estimate.values, low, high

    def tidy(self, figure_names: Sequence[str]) -> pa.Table:
        labels = list(map(self._labels, self.variables))
        picks = np.indices([len(own) for own in labels]).reshape(len(labels), len(self.figures[0]))
        keys = [own.take(pick) for own, pick in zip(labels, picks, strict=True)]
        names = [*(variable.name for variable in self.variables), *figure_names]
        return pa.table([*keys, *map(self._numbers, self.figures)], names=names)

    def cross_table(self, figure_name: str) -> Iterator[Sequence[object]]:
        """A header and rows. The last of several variables runs across, and the others down."""
        cells, labels = self.publication.values(self.variables), []
        for axis, variable in enumerate(self.variables):
            texts = to_text(pa.chunked_array([self._labels(variable)])).to_pylist()
            labels.append([_unlike(texts, MISSING) if text is None else text for text in texts])
            if not variable.ranges:  # which may overlap, and so have no total
                cells = np.concatenate([cells, cells.sum(axis, keepdims=True)], axis)
                labels[-1].append(_unlike(texts, TOTAL))
        across = labels.pop() if len(labels) > 1 else [figure_name]
        yield [*(variable.name for variable in self.variables[: len(labels)]), *across]
        numbers = self._numbers(cells.round(self.publication.decimal_places()).ravel())
        for row, stub in enumerate(product(*labels)):
            yield [*stub, *numbers.slice(row * len(across), len(across)).to_pylist()]

    def sheet(self, figure_name: str) -> Iterator[Sequence[object]]:
        yield [title(self.variables)]
        sizes = [len(self.publication.labels(variable)) + 1 for variable in self.variables]
        if math.prod(sizes[:-1]) > SHEET_ROWS - _HEADING_ROWS:
            yield [f"It has more rows than a sheet holds. See {self.name}."]
            return
        values, low, high = self.figures
        below, above = (number(float(np.median(gap))) for gap in (values - low, high - values))
        typical = f"A typical one reaches {below} below its cell and {above} above."
        is_closed = not np.isnan(high - low).any()
        yield [f"{self.name} has the 95% intervals. {typical if is_closed else 'They are open.'}"]
        yield []
        yield from self.cross_table(figure_name)

    def _labels(self, variable: TableVariable) -> pa.Array:
        labels = self.publication.labels(variable)
        if not variable.shows_values:
            return pa.array(labels, pa.string())
        if not self.publication.shows_remainder(variable):
            return pa.array(labels, ARROW_TYPES[variable.key.type])
        listed = pa.chunked_array([labels[:-1]], ARROW_TYPES[variable.key.type])
        texts = to_text(listed).to_pylist()
        return pa.array([*texts, _unlike(texts, OTHER)], pa.string())

    def _numbers(self, values: Floats) -> pa.Array:
        numbers = pa.array(values + 0.0, from_pandas=True)
        is_whole = self.publication.decimal_places() <= 0 and not (np.abs(values) > 2**53).any()
        return numbers.cast(pa.int64(), safe=False) if is_whole else numbers


def _unlike(labels: Sequence[str | None], label: str) -> str:
    """In more brackets, if a category already has that name."""
    taken = set(labels)
    while label in taken:
        label = f"({label})"
    return label


def workbook(files: Sequence[TableFile], figure_name: str, notes: Sequence[str]) -> bytes:
    book = Workbook(write_only=True)
    names = [file.name.removesuffix(".csv") for file in files]
    contents = [[name, title(file.variables)] for name, file in zip(names, files, strict=True)]
    add_sheet(book, "contents", [*contents, [], *([note] for note in notes)])
    for name, file in zip(names, files, strict=True):
        add_sheet(book, name, file.sheet(figure_name))
    book.save(sink := io.BytesIO())
    return sink.getvalue()
