"""Finds a column's values among those that a request writes out, as in a hierarchy."""

import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.columns import ColumnType
from veilstat.core.conversion import column_type, to_text
from veilstat.core.errors import InvalidRequest

Places = list[int | None]


def locate(name: str, values: pa.Array, written: Sequence[str | None]) -> Places:
    """The place of each written value among a column's distinct `values`, or None if it has none.

    The list may be spelt as a file could be, with `1,5` or `24.03.2001`, in one way throughout.
    The plain spelling holds unless another finds more of the values.
    """
    kind, stored = column_type(values), to_text(values)
    if not (exact := pc.index_in(pa.array(written, pa.string()), stored)).null_count:
        return list(exact.to_pylist())
    place = {_identity(kind, text): at for at, text in enumerate(stored.to_pylist())}

    def places(texts: Sequence[str | None]) -> Places:
        return [place.get(_identity(kind, text)) for text in texts]

    plain = places(written)
    if kind is ColumnType.TEXT or None not in plain or _found(plain) == len(values):
        return plain
    from veilstat.ingest.listed_values import readings  # loads DuckDB, which few calls need

    cells = [(text or "").strip() for text in written]
    others = [
        places([text or cell for text, cell in zip(to_text(read).to_pylist(), cells, strict=True)])
        for read in readings(cells, kind)
    ]
    best = max([plain, *others], key=_found)
    for rival in others if best is not plain else ():
        if _found(rival) == _found(best) and rival != best:
            cell = next(cell for cell, a, b in zip(cells, best, rival, strict=True) if a != b)
            raise InvalidRequest(
                f"{cell!r} could mean either of two values of {name!r}. Write dates as "
                "2001-03-24, and numbers as 1234.5."
            )
    return best


def _found(places: Places) -> int:
    return len({*places} - {None})


def _identity(kind: ColumnType, text: str | None) -> object:
    """Under which "17" and "17.0" are one number, and "True" and "true" one truth value."""
    if text and kind.is_numeric:
        with suppress(ArithmeticError):
            return Decimal(text).normalize()
    if text and kind is not ColumnType.TEXT:
        return text.strip().lower().replace("t", " ")
    return unicodedata.normalize("NFC", text or "").strip()
