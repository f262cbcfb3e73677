"""Gives a column of a released table its type and its labels."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count

import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.conversion import NUMBER_PATTERN, is_number, is_text, to_text
from veilstat.core.description import DescribedColumn
from veilstat.sdc.files.labelled import LabelledColumn


def with_labels(
    name: str,
    values: pa.ChunkedArray,
    original: pa.ChunkedArray,
    described: DescribedColumn | None,
    known: Mapping[str, str],
) -> LabelledColumn:
    """`known` has the label of each code, and `original` is the column as it was read."""
    labels, coded = {}, None
    if known:
        # Only labels that occur are listed: the others would name what was suppressed.
        cells = pc.unique(to_text(values)).drop_null().sort().to_pylist()
        labels = {cell: known[cell] for cell in cells if cell in known}
        if is_text(values) and cells and all(map(_is_code, known)):
            codes, labels = _codes(cells, known, holds_labels=is_text(original))
            numbers = typed_as(pa.array(codes, pa.string()), pa.array([0]))
            coded = numbers.take(pc.index_in(values, pa.array(cells, values.type)))
    return LabelledColumn(
        name=name,
        values=values,
        label=described.label if described else None,
        value_labels=labels,
        coded=coded,
        is_category=described is not None and described.scale == "category",
    )


def typed_as(texts: pa.ChunkedArray, original: pa.ChunkedArray) -> pa.ChunkedArray:
    """In the column's own type again, if every cell is a value and none is a band or a period."""
    for kind in (original.type, pa.float64()) if is_number(original) else (original.type,):
        with suppress(pa.ArrowException):
            if to_text(typed := texts.cast(kind)).equals(texts):
                return typed
    return texts


def _codes(
    cells: Sequence[str], known: Mapping[str, str], *, holds_labels: bool
) -> tuple[list[str], dict[str, str]]:
    """The code of each cell, and their labels. A new category gets the next free code."""
    by_label = {label: code for code, label in reversed([*known.items()])} if holds_labels else {}
    numbers = [float(text) for text in (*known, *cells) if _is_code(text)]
    free = count(int(max(numbers)) + 1)
    codes, labels = [], {}
    for cell in cells:
        code = by_label.get(cell) or (cell if _is_code(cell) else str(next(free)))
        codes.append(code)
        if code != cell or code in known:
            labels[code] = known.get(code, cell)
    return codes, labels


def _is_code(text: str) -> bool:
    """Whether it is a number in its plain spelling, which `01` and `1e999` are not."""
    return bool(re.fullmatch(NUMBER_PATTERN, text)) and f"{float(text):.15g}" == text
