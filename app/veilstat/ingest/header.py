"""Finds the header among a grid's first rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import check_width, counted, listed, shown, tidy
from veilstat.ingest.columns import MISSING_MARKERS
from veilstat.ingest.grid import Row
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.spellings import is_value

HEAD_ROWS = 100
_MOST_NOTES = 20
_UNIT = re.compile(r"[(\[].*[)\]]|[$€£%]")


@dataclass(frozen=True)
class Header:
    names: dict[int, str]
    """By position in the row. Columns with neither a name nor data are left out."""
    row: Row | None
    above: int
    """How many rows come before the data."""
    sample: Sequence[Row]
    """The first rows of the data."""
    notes: Sequence[str]

    def is_unnamed(self, position: int) -> bool:
        return self.row is not None and not tidy(self.row.cells[position])


def find_header(head: Sequence[Row], options: ReadOptions, known: Collection[str]) -> Header:
    """`known` are the names that the columns are expected to have, if any are."""
    check_width(max((max(row.filled, default=-1) + 1 for row in head), default=0))
    start = options.skip_rows or 0
    if not any(row.filled for row in head[start:]) and not options.names:
        rest = f" below the {counted(start, 'row')} of `skip_rows`" if start else ""
        raise InvalidRequest(f"The file is empty{rest}. Export it again.", field="file")
    if options.names:
        return _named(head, start, options.names, checked=options.skip_rows is None)

    if options.skip_rows is None:
        start = _first_full_row(head)
    start = next(index for index in range(start, len(head)) if head[index].filled)
    row, sample = head[start], [row for row in head[start + 1 :] if row.filled]
    if options.skip_rows is None:
        if set(row.filled.values()) != set(known):
            _refuse_data_as_header(row, sample, start)
        _refuse_second_header(sample, start)
        if set(row.filled.values()) != set(known):
            _refuse_note_as_header(row, sample, head)

    used = {position for data in sample for position in data.filled if position < len(row.cells)}
    unnamed = {position: f"column_{position + 1}" for position in sorted(used - set(row.filled))}
    notes = _skipped(head[:start])
    if unnamed:
        notes.append(f"Columns without a name were called {listed([*unnamed.values()])}.")
    return Header(dict(sorted((row.filled | unnamed).items())), row, start + 1, sample, notes)


def _named(head: Sequence[Row], start: int, names: Sequence[str], *, checked: bool) -> Header:
    sample = [row for row in head[start:] if row.filled]
    names = [tidy(name) for name in names]
    if checked and sample:
        if [*sample[0].filled.values()] == names:
            return Header(
                dict(enumerate(names)), sample[0], head.index(sample[0]) + 1, sample[1:], []
            )
        if _labels_over_values(sample):
            raise InvalidRequest(
                f"{sample[0]} looks like a header, but `names` is for files without one. Set "
                "`skip_rows` to 1 to replace it, or to 0 if it is data.",
                field="options.skip_rows",
            )
    return Header(dict(enumerate(names)), None, start, sample, _skipped(head[:start]))


def _skipped(rows: Sequence[Row]) -> list[str]:
    titles = [row.text for row in rows if row.filled]
    if not titles:
        return []
    return [f"Skipped {counted(len(titles), 'line')} above the table: {listed(titles, 3)}."]


def _first_full_row(head: Sequence[Row]) -> int:
    """Titles and export details fill a cell or two. A header fills most of the table's width."""
    filled = [row.filled for row in head]
    widths = sorted(len(cells) for cells in filled if len(cells) > 1) or [1]
    width = widths[len(widths) * 3 // 4]
    left = min(min(cells) for cells in filled if cells)

    def is_full(index: int) -> bool:
        cells, length = filled[index], len(head[index].cells)
        if len(cells) >= width:
            return True
        if len(cells) == 1 and left in cells:
            return False
        # pandas and R leave the first name out. Other gaps count unless an empty row follows.
        following = next((n for n in range(index, len(head)) if len(filled[n]) >= width), index)
        return (len(cells) == width - 1 and left not in cells and length >= width) or (
            len(cells) > width / 2 and all(filled[index:following])
        )

    first = next(index for index, cells in enumerate(filled) if cells)
    full = next(filter(is_full, range(len(head))), first)
    # Rows of a single column are not the titles of the first line that has a separator in it.
    is_column = len(head[first].cells) == 1 and sum(map(bool, filled[:full])) > 3 * len(widths) + 5
    return first if is_column else full


def _refuse_data_as_header(row: Row, sample: Sequence[Row], start: int) -> None:
    names = row.filled
    values = [name for name in names.values() if is_value(name)]
    if _is_series(values) and (len(values) < len(names) or values[0] == "0"):
        values = []
    repeats = [
        name
        for data in (data.filled for data in sample)
        if data != names
        for position, name in names.items()
        if data.get(position) == name
    ]
    if values or len(set(repeats)) > len(names) / 2:
        raise InvalidRequest(
            f"{row} should be the header, but {shown((values or repeats)[0])} looks like data. "
            "For a file with no header, give the option `names`. Otherwise set `skip_rows` to the "
            f"number of rows above the header: {start}, if this is it.",
            field="options.names",
        )


def _is_series(names: Sequence[str]) -> bool:
    """Whether numbers are the names of columns, as 2019, 2020, 2021 and 0, 1, 2 are."""
    if len(names) < 2 or not all(name.isascii() and name.isdigit() for name in names):
        return False
    numbers = [int(name) for name in names if len(name) <= 4]
    steps = {after - before for before, after in pairwise(numbers)}
    if len(numbers) == len(names) and all(1800 <= number <= 2100 for number in numbers):
        return steps in ({1}, {-1}) or (len(numbers) > 2 and min(steps) > 0)
    return len(numbers) == len(names) > 2 and numbers[0] <= 1 and steps == {1}


def _refuse_second_header(sample: Sequence[Row], start: int) -> None:
    if _labels_over_values(sample):
        raise InvalidRequest(
            f"{sample[0]} looks like units or a second header, since it has text where the rows "
            f"below have numbers. Set `skip_rows` to {start + 1} if it is the header, to "
            f"{start + 2} with `names` to replace both, or to {start} if it is data.",
            field="options.skip_rows",
        )


def _refuse_note_as_header(row: Row, sample: Sequence[Row], head: Sequence[Row]) -> None:
    """A note may be as wide as the table, and stand several lines above the real header."""
    width = max((len(data.filled) for data in sample), default=0)
    has_gaps = len(row.filled.keys() | {0}) < width
    for index, later in enumerate(sample[:_MOST_NOTES]):
        names = later.filled
        if len(names) < width:
            continue
        if not _is_words(names.values()):
            return
        labels = _labels(sample[index:])
        is_valueless = all(_is_words(above.filled.values()) for above in sample[:index])
        is_after_notes = any(len(between.filled) <= width / 2 for between in sample[:index])
        is_unlike_data = bool(labels) or _is_above_categories(sample[index:])
        if (len(labels) > 1 and is_valueless) or (is_unlike_data and (has_gaps or is_after_notes)):
            raise InvalidRequest(
                f"{later} looks like the header, and so does line {row.line:,} above it. Set "
                f"`skip_rows` to {head.index(later)} for the lower one, or to {head.index(row)} "
                "for the upper.",
                field="options.skip_rows",
            )


def _is_words(cells: Collection[str]) -> bool:
    values = [cell for cell in cells if is_value(cell)]
    return not values or (_is_series(values) and len(values) < len(cells))


def _is_above_categories(sample: Sequence[Row]) -> bool:
    """Whether no cell of the first row recurs below it, though several columns repeat a few."""
    first, *below = (row.filled for row in sample)
    columns = {position: [cells.get(position) for cells in below] for position in first}
    repetitive = [column for column in columns.values() if 4 * len(set(column)) <= len(column)]
    return len(repetitive) > 1 and not any(first[at] in column for at, column in columns.items())


def _labels_over_values(sample: Sequence[Row]) -> bool:
    if len(sample) < 3 or any(map(is_value, sample[0].filled.values())):
        return False
    first, labels = sample[0].filled, _labels(sample)
    is_sparse = set(first.values()) == labels and len(first) < len(sample[1].filled)
    return is_sparse or len(labels) > 1 or any(map(_UNIT.fullmatch, labels))


def _labels(sample: Sequence[Row]) -> set[str]:
    """The first row's cells that have only numbers or dates below them."""
    below = [row.filled for row in sample[1:20]]
    return {
        label
        for position, label in sample[0].filled.items()
        if label.lower() not in MISSING_MARKERS
        and (column := [cells[position] for cells in below if position in cells])
        and all(map(is_value, column))
    }
