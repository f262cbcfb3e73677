"""Standing in for identifiers: keyed pseudonyms, random tokens and format-preserving encryption."""

import hmac
import math
import secrets
import string
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from ffx import FF1, DomainError

from veilstat.core.coding import code_values
from veilstat.core.conversion import ArrowColumn, to_text
from veilstat.core.errors import InvalidRequest

_TOKEN_BYTES = 12
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)


def map_values(column: ArrowColumn, function: Callable[[str], str]) -> pa.Array:
    """Calls `function` once for each distinct value. Missing cells stay missing."""
    coded, values = code_values(column)
    mapped = [None if text is None else function(text) for text in to_text(values).to_pylist()]
    return pa.array(mapped, pa.string()).take(coded.codes)


def pseudonyms(column: ArrowColumn, key: bytes) -> pa.Array:
    """128 bits of HMAC-SHA256. The letter in front keeps a spreadsheet from seeing a number."""
    return map_values(
        column, lambda text: "p" + hmac.digest(key, text.encode(), "sha256")[:16].hex()
    )


def random_tokens(count: int) -> pa.Array:
    tokens = np.full((count, 1 + 2 * _TOKEN_BYTES), ord("t"), dtype=np.uint8)
    digits = secrets.token_hex(count * _TOKEN_BYTES).encode()
    tokens[:, 1:] = np.frombuffer(digits, dtype=np.uint8).reshape(count, 2 * _TOKEN_BYTES)
    fixed = pa.Array.from_buffers(
        pa.binary(tokens.shape[1]), count, [None, pa.py_buffer(tokens.ravel())]
    )
    return fixed.cast(pa.string())


def tokenize(column: ArrowColumn) -> tuple[pa.Array, pa.Table]:
    """A token for each cell, the same for equal values, and the table that leads back."""
    coded, values = code_values(column)
    present = values.drop_null()
    tokens = random_tokens(len(present))
    cells = tokens.take(pa.array(coded.codes, mask=coded.is_missing()))
    return cells, pa.table({"token": tokens, "value": to_text(present)})


def look_up_tokens(lookup_file: Path, tokens: Sequence[str | None]) -> list[str | None]:
    table = pyarrow.parquet.ParquetFile(lookup_file).read()
    found = table.filter(pc.is_in(table["token"], pa.array(tokens, pa.string())))
    values = dict(zip(found["token"].to_pylist(), found["value"].to_pylist(), strict=True))
    return [values.get(token) for token in tokens]


class FormatCipher:
    """FF1 (NIST SP 800-38G) on a value's letters and digits. Punctuation stays where it is.

    With an alphabet, each of its characters may become any other. Without one, digits stay digits
    and letters keep their case.
    """

    def __init__(self, key: bytes, alphabet: str | None = None, tweak: str = "") -> None:
        self._alphabets = (alphabet,) if alphabet else _ALPHABETS
        self._alphabet_of = {letter: each for each in self._alphabets for letter in each}
        self._cipher = FF1(key, alphabet=self._alphabets[0])
        self._tweak = tweak.encode()

    def encrypt(self, text: str) -> str:
        return self._apply(text, self._cipher.encrypt, self._cipher.encrypt_int)

    def decrypt(self, text: str) -> str:
        return self._apply(text, self._cipher.decrypt, self._cipher.decrypt_int)

    def _apply(self, text: str, on_text: Callable[..., str], on_number: Callable[..., int]) -> str:
        if any(letter.isalnum() and letter not in self._alphabet_of for letter in text):
            raise InvalidRequest(
                "A value has letters or digits outside the alphabet, which would stay readable. "
                "Give an alphabet that has them all, or use tokenize."
            )
        secret = [letter for letter in text if letter in self._alphabet_of]
        alphabets = [self._alphabet_of[letter] for letter in secret]
        try:
            if all(alphabet is self._alphabets[0] for alphabet in alphabets):
                changed = iter(on_text("".join(secret), tweak=self._tweak))
            else:
                changed = iter(self._as_one_number(secret, alphabets, on_number))
        except DomainError:
            raise InvalidRequest(
                "A value is too short to encrypt safely: FF1 needs a million possible values, "
                "such as six digits. Use tokenize or pseudonymize."
            ) from None
        return "".join(next(changed) if letter in self._alphabet_of else letter for letter in text)

    def _as_one_number(
        self, letters: list[str], alphabets: list[str], on_number: Callable[..., int]
    ) -> list[str]:
        number = 0
        for letter, alphabet in zip(letters, alphabets, strict=True):
            number = number * len(alphabet) + alphabet.index(letter)
        number = on_number(number, domain=math.prod(map(len, alphabets)), tweak=self._tweak)
        changed = []
        for alphabet in reversed(alphabets):
            number, position = divmod(number, len(alphabet))
            changed.append(alphabet[position])
        return changed[::-1]
