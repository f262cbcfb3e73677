"""A look at a CSV file's bytes, which costs a tenth of the checks on cells that it can spare."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_SMALLEST_FILE_BYTES = 2**20
_BLOCK_BYTES = 2**17


@dataclass
class ByteSurvey:
    """What a file may have. A doubt costs only speed."""

    false_numbers: bool = True
    """Cells such as `007`, `-007`, `+49301234567` or `1_000`, padded or not."""
    untidy_text: bool = True
    """Padding, quotes, characters outside ASCII, or an apostrophe that may guard a formula."""


def survey(path: Path, separator: str) -> ByteSurvey:
    if path.stat().st_size < _SMALLEST_FILE_BYTES:
        return ByteSurvey()
    found, carried = ByteSurvey(false_numbers=False, untidy_text=False), b"\n"
    with path.open("rb") as file:
        while found != ByteSurvey() and (read := file.read(_BLOCK_BYTES)):
            end = b"xxx" if file.peek(1) else b"\nxx"
            block = _Block(carried + read + end, separator.encode())
            found.false_numbers = found.false_numbers or block.has_false_numbers()
            found.untidy_text = found.untidy_text or block.has_untidy_text()
            carried = (carried + read)[-3:]
    return found


class _Block:
    def __init__(self, data: bytes, separator: bytes) -> None:
        self._data = data
        self._codes = np.frombuffer(data, np.uint8)
        self._blanks = b" \t\v\f".replace(separator, b"")
        self._is_edge = self._is_any_of(separator + b'\r\n"')

    def has_false_numbers(self) -> bool:
        is_digit = self._codes - np.uint8(ord("0")) < 10
        has_zeros = self._is_any_of(b"0")[:-1] & is_digit[1:]
        # Indexed by the position of the byte before the cell.
        starts_badly = has_zeros[1:-1].copy()
        if self._has_any_of(b"+"):
            starts_badly |= self._is_any_of(b"+")[1:-2]
        if self._has_any_of(b"-"):
            starts_badly |= self._is_any_of(b"-")[1:-2] & has_zeros[2:]
        if self._has_any_of(self._blanks):
            starts_badly |= self._is_any_of(self._blanks)[1:-2] & (self._codes[2:-1] < ord("A"))
        return bool((self._is_edge[:-3] & starts_badly).any()) or (
            self._has_any_of(b"_")
            and bool((is_digit[:-2] & self._is_any_of(b"_")[1:-1] & is_digit[2:]).any())
        )

    def has_untidy_text(self) -> bool:
        # A line break can be padding only inside quotes.
        if not self._data.isascii() or self._has_any_of(b"'\""):
            return True
        if not self._has_any_of(self._blanks):
            return False
        is_blank, is_edge = self._is_any_of(self._blanks), self._is_edge
        return bool((is_edge[:-1] & is_blank[1:]).any() or (is_blank[:-1] & is_edge[1:]).any())

    def _has_any_of(self, wanted: bytes) -> bool:
        return any(code in self._data for code in wanted)

    def _is_any_of(self, wanted: bytes) -> NDArray[np.bool_]:
        present = [code for code in wanted if code in self._data] or [wanted[0]]
        found: NDArray[np.bool_] = self._codes == present[0]
        for code in present[1:]:
            found |= self._codes == code
        return found
