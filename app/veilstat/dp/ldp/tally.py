"""Checks reports against their collection, and sums them. The sums are all that is kept."""

import binascii
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.dp.ldp.schemas import ReportBatch
from veilstat_client.randomizers import ItemSet, Pair, Randomizer, Rappor, SquareWave

Counts = NDArray[np.int64]
_FEW_BYTES = 2048
_FIELDS = {"oue": ["bits"], "set_oue": ["bits"], "rappor": ["cohorts", "bits"]}


def shape(randomizer: Randomizer) -> tuple[int, int]:
    """Cohorts, and positions in a report. A dictionary has one cohort."""
    if isinstance(randomizer, Rappor):
        return randomizer.m, randomizer.k
    if isinstance(randomizer, SquareWave):
        return 1, randomizer.positions
    if isinstance(randomizer, Pair):
        return 1, len(randomizer.pairs)
    has_blank = isinstance(randomizer, ItemSet) and randomizer.mechanism == "set_rr"
    return 1, len(randomizer.values) + has_blank


@dataclass(frozen=True)
class Tally:
    counts: Counts
    """A row for each cohort: its reports, then how many of them set each position."""
    excess_f: float = 0.0
    """The sum over reports of the sender's f less the collection's: Google's clients round f."""

    @classmethod
    def empty(cls, randomizer: Randomizer) -> Self:
        cohorts, positions = shape(randomizer)
        return cls(np.zeros((cohorts, 1 + positions), np.int64))

    @classmethod
    def of_positions(cls, randomizer: Randomizer, positions: Counts) -> Self:
        tally = cls.empty(randomizer)
        tally.counts[0, 0] = len(positions)
        tally.counts[0, 1:] = np.bincount(positions, minlength=shape(randomizer)[1])
        return tally

    @classmethod
    def of_bits(cls, randomizer: Randomizer, cohorts: Counts, packed: NDArray[np.uint8]) -> Self:
        """`packed` has a row of big-endian bytes for each report."""
        tally = cls.empty(randomizer)
        sizes = np.bincount(cohorts, minlength=len(tally.counts))
        ordered = packed[np.argsort(cohorts.astype(np.uint16), kind="stable")]
        ends = np.cumsum(sizes)
        tally.counts[:, 0], present = sizes, np.flatnonzero(sizes)
        if 0 < packed.size <= _FEW_BYTES:  # a call for each cohort would cost more than the sums
            bits = np.unpackbits(ordered, axis=1)[:, ::-1][:, : tally.ones.shape[1]]
            tally.ones[present] = np.add.reduceat(bits, (ends - sizes)[present], dtype=np.uint16)
            return tally
        for cohort in present:
            bits = np.unpackbits(ordered[ends[cohort] - sizes[cohort] : ends[cohort]], axis=1)
            tally.counts[cohort, 1:] = bits.sum(0, np.uint32)[::-1][: tally.ones.shape[1]]
        return tally

    @property
    def cohort_sizes(self) -> Counts:
        return self.counts[:, 0]

    @property
    def ones(self) -> Counts:
        return self.counts[:, 1:]

    @property
    def reports(self) -> int:
        return int(self.cohort_sizes.sum())

    def as_sent(self, rappor: Rappor) -> Rappor:
        """The parameters with the senders' mean f, which is exact as the rates are linear in f."""
        return replace(rappor, f=rappor.f + self.excess_f / max(self.reports, 1))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.counts + other.counts, self.excess_f + other.excess_f)


@dataclass(slots=True)  # not frozen, which would triple the cost of making one
class CheckedBatch:
    """Valid reports. Most batches hold one, so they stay out of NumPy until many are summed."""

    numbers: list[int]
    """Each report's position if there are no bits, and otherwise its cohort."""
    packed: bytes = b""

    @property
    def reports(self) -> int:
        return len(self.numbers)


def check_batch(randomizer: Randomizer, body: ReportBatch, most: int) -> CheckedBatch:
    mechanism, fields = randomizer.mechanism, _FIELDS.get(randomizer.mechanism, ["values"])
    if [
        name for name in ("values", "cohorts", "bits") if getattr(body, name) is not None
    ] != fields:
        wanted = " and ".join(fields)
        raise InvalidRequest(f"This collection uses {mechanism}: send {wanted}, and nothing else.")
    if len(body.values or body.bits or ()) > most:
        raise too_many_reports(most)
    cohort_count, width = shape(randomizer)
    if body.bits is None:
        return CheckedBatch(_below(width, body.values or [], "values"))
    cohorts = [0] * len(body.bits) if body.cohorts is None else body.cohorts
    if len(cohorts) != len(body.bits):
        raise InvalidRequest("Send as many cohorts as bits: one for each report.", field="cohorts")
    return CheckedBatch(_below(cohort_count, cohorts, "cohorts"), _unhex(body.bits, width))


def too_many_reports(most: int) -> TooLarge:
    return TooLarge(f"This key may send up to {most:,} reports in a request. Split the batch.")


def sum_batches(randomizer: Randomizer, batches: Sequence[CheckedBatch]) -> Tally:
    numbers = np.fromiter(chain.from_iterable(batch.numbers for batch in batches), np.int64)
    packed = np.frombuffer(b"".join(batch.packed for batch in batches), np.uint8)
    if not len(packed):
        return Tally.of_positions(randomizer, numbers)
    return Tally.of_bits(randomizer, numbers, packed.reshape(len(numbers), -1))


def _below(limit: int, numbers: list[int], field: str) -> list[int]:
    if numbers and (min(numbers) < 0 or max(numbers) >= limit):
        index = next(i for i, number in enumerate(numbers) if not 0 <= number < limit)
        raise _faulty(field, index, f"must be from 0 to {limit - 1}")
    return numbers


def _unhex(texts: list[str], width: int) -> bytes:
    """Takes whole bytes, or just enough digits."""
    size, digits = (width + 7) // 8, (width + 3) // 4

    def pack(texts: list[str]) -> bytes | None:
        lengths = set(map(len, texts))
        if not lengths <= {digits, 2 * size}:
            return None
        if lengths != {2 * size}:
            texts = [text.rjust(2 * size, "0") for text in texts]
        try:
            packed = binascii.unhexlify("".join(texts))
        except ValueError:
            return None
        return None if width % 8 and max(packed[::size], default=0) >> width % 8 else packed

    if (packed := pack(texts)) is None:
        index = next(i for i, text in enumerate(texts) if pack([text]) is None)
        raise _faulty("bits", index, f"must hold {width} bits, as {2 * size} hexadecimal digits")
    return packed


def _faulty(field: str, index: int, rule: str) -> InvalidRequest:
    place = f"{field}.{index}"
    return InvalidRequest(f"{place} {rule}. Nothing of this batch was counted.", field=place)
