"""The orders and hierarchies that a request states. They are public, and hold in every row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats, Integers
from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.policy import Policy
from veilstat.sdc.anonymize.hierarchy_specs import HierarchyRows
from veilstat.sdc.synthesis.schemas import Rule
from veilstat.sdc.synthesis.variables import (
    CodedCells,
    EvenScale,
    Frame,
    Variable,
    from_amounts,
    to_amounts,
)

ORDERED_TYPES = {ColumnType.INTEGER, ColumnType.NUMBER, ColumnType.DATE, ColumnType.TIMESTAMP}
_DIGITS = 13
_LARGEST = 1e300


@dataclass(frozen=True)
class OrderedPair:
    """`later` is modelled as its gap from `earlier`, and as itself only where that is empty."""

    earlier: Column
    later: Column
    gap: Column
    alone: Column
    """The later column in the rows that have no earlier one. It is modelled only if some do."""
    bounds: tuple[float, float]
    """Of the later column."""

    @classmethod
    def among(cls, rules: list[Rule], columns: list[Column], policy: Policy) -> list[Self]:
        """For the rules that order two columns in all rows. A pair comes after its earlier's own.

        Any other order, such as a second one for the same later column, is kept as a rule is.
        """
        named = {column.name: column for column in columns if column.type in ORDERED_TYPES}
        follows: dict[Column, Column] = {}

        def lineage(column: Column) -> list[Column]:
            return [column, *lineage(follows[column])] if column in follows else [column]

        for test in (test for rule in rules if not rule.given for test in rule.then):
            if test.column in named and test.other in named and test.op[0] in "<>":
                pair = named[test.column], named[str(test.other)]
                earlier, later = pair if test.op[0] == "<" else pair[::-1]
                is_free = later not in follows and later not in policy.values
                if is_free and later not in lineage(earlier):
                    follows[later] = earlier
        taken = {column.name for column in policy.visible}

        def new_column(name: str, kind: ColumnType) -> Column:
            while name in taken:
                name += "'"
            taken.add(name)
            return Column(name, kind)

        pairs = []
        for later, earlier in sorted(follows.items(), key=lambda pair: len(lineage(pair[0]))):
            kind = later.type if later.type.is_numeric else ColumnType.INTEGER  # days or seconds
            gap = new_column(f"{later.name} \N{MINUS SIGN} {earlier.name}", kind)
            alone = new_column(f"{later.name} without {earlier.name}", later.type)
            bounds = policy.bounds.get(later, (-_LARGEST, _LARGEST))
            pairs.append(cls(earlier, later, gap, alone, bounds))
        return pairs

    def split(
        self, earlier: pa.ChunkedArray, later: pa.ChunkedArray
    ) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Each row's gap, which is 0 if it breaks the order, and its later value if it has none."""
        starts, ends = (to_amounts(each).clip(-_LARGEST, _LARGEST) for each in (earlier, later))
        gaps = np.maximum(ends - self._least(starts), 0)
        gaps = _without_float_error(gaps, np.abs(starts) + np.abs(ends))
        column = from_amounts(gaps, ARROW_TYPES[self.gap.type])
        return pa.chunked_array([column]), pc.if_else(np.isnan(starts), later, None)

    @property
    def sources(self) -> set[str]:
        return {self.earlier.name, self.gap.name, self.alone.name}

    @cached_property
    def variable(self) -> Variable:
        scale = EvenScale(np.array(self.bounds[:1]), np.array(self.bounds[1:]), whole=False)
        labels = pa.nulls(1, ARROW_TYPES[self.later.type])
        return Variable(self.later.name, labels, np.arange(2), ordered=True, scale=scale)

    def cells(self, frame: Frame) -> CodedCells:
        starts, gaps = self._least(frame[self.earlier.name].numbers), frame[self.gap.name].numbers
        ends = np.maximum(_without_float_error(starts + gaps, np.abs(starts) + gaps), starts)
        if self.alone.name in frame:
            ends = np.where(np.isnan(starts), frame[self.alone.name].numbers, ends)
        return CodedCells((~np.isnan(ends)).astype(np.int32), ends.clip(*self.bounds))

    def _least(self, starts: Floats) -> Floats:
        """The least later value that keeps the order."""
        return starts if self.later.type is ColumnType.NUMBER else np.ceil(starts)


def _without_float_error(numbers: Floats, sizes: Floats) -> Floats:
    """So that 0.3 less 0.1 is 0.2. `sizes` are those of the terms."""
    power = 10.0 ** np.clip(_DIGITS - np.ceil(np.log10(sizes + 1e-9)), 0, 22)
    rounded: Floats = np.rint(numbers * power) / power
    return rounded


@dataclass(frozen=True)
class ParentColumn:
    """A column that a hierarchy gives for each level of a finer one."""

    child: str
    variable: Variable
    levels: Integers

    @property
    def sources(self) -> set[str]:
        return {self.child}

    def cells(self, frame: Frame) -> CodedCells:
        levels = self.levels[frame[self.child].levels]
        return CodedCells(levels, self.variable.lows[levels])


@dataclass(frozen=True)
class StatedHierarchy:
    column: Column
    codes: pa.Array
    """The values that the column may take."""
    labels: list[pa.Array]
    """For each ever coarser level, each code's label."""
    parents: dict[Column, pa.Array]
    """The same, for the levels that are columns of the file."""

    @classmethod
    def read(
        cls, column: Column, rows: HierarchyRows, columns: list[Column], policy: Policy
    ) -> Self:
        """A first row that starts with the column's name is a header, and may name coarser ones."""
        header, body = (rows[0], rows[1:]) if rows[0][0] == column.name else ([], rows)
        if not body:
            raise _refusal(column, "has only a header. Add a row for each code.")
        width = max(map(len, rows))
        padded = ([cell or None for cell in row] + [None] * (width - len(row)) for row in body)
        table = list(dict.fromkeys(map(tuple, padded)))
        texts = [pa.array([row[level] for row in table], pa.string()) for level in range(width)]
        listed = _typed(texts[0], column)
        for level, (finer, coarser) in enumerate(
            zip([listed, *texts[1:]], texts[1:], strict=False)
        ):
            _check_one_parent(column, finer, coarser, is_code=level == 0)

        codes = pa.concat_arrays([pa.nulls(1, listed.type), listed]).unique()
        if column in policy.values:
            codes = pa.array(policy.values[column], listed.type)
        rows_of = pc.index_in(codes, listed)
        if lacking := codes.filter(rows_of.is_null()).drop_null().to_pylist():
            raise _refusal(column, f"lacks the declared value {str(lacking[0])!r}. Add its row.")
        labels = [level.take(rows_of) for level in texts[1:]]
        named = {each.name: each for each in columns}
        parents = {
            named[name]: _typed(level, named[name])
            for name, level in zip(header[1:], labels, strict=False)
            if name is not None and name in named
        }
        return cls(column, codes, labels, parents)

    def ancestors(self, variable: Variable) -> list[Integers]:
        """For each ever coarser level, a number for the label of each of the variable's levels."""
        rows = pc.index_in(variable.labels, self.codes)
        coded = (level.take(rows).dictionary_encode("encode") for level in self.labels)
        return [level.indices.to_numpy().astype(np.intp) for level in coded]

    def parent_columns(self, variable: Variable) -> list[ParentColumn]:
        rows, columns = pc.index_in(variable.labels, self.codes), []
        for parent, labels in self.parents.items():
            coded = labels.take(rows).dictionary_encode("encode")
            own = Variable(parent.name, coded.dictionary, np.arange(len(coded.dictionary)), False)
            columns.append(ParentColumn(variable.name, own, coded.indices.to_numpy()))
        return columns


def _typed(texts: pa.Array, column: Column) -> pa.Array:
    try:
        return texts.cast(ARROW_TYPES[column.type])
    except pa.ArrowInvalid as error:
        raise InvalidRequest(
            f"A hierarchy has a value that {column.name!r} cannot hold. {error}. If it has a "
            "header, that must start with the name of the column of codes.",
            field="hierarchies",
        ) from None


def _check_one_parent(column: Column, finer: pa.Array, coarser: pa.Array, *, is_code: bool) -> None:
    parents: dict[object, object] = {}
    for label, parent in zip(finer.to_pylist(), coarser.to_pylist(), strict=True):
        if parents.setdefault(label, parent) != parent and (is_code or label is not None):
            under = f"under both {parents[label]!r} and {parent!r}"
            raise _refusal(column, f"puts {str(label)!r} {under}. Give it one parent.")


def _refusal(column: Column, fault: str) -> InvalidRequest:
    return InvalidRequest(f"The hierarchy for {column.name!r} {fault}", field="hierarchies")
