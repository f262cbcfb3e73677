"""Made-up devices, for trying a design out. Seedable and fast, so never for real values."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from veilstat.core.arrays import Floats
from veilstat.dp.ldp.candidates import pair_labels
from veilstat.dp.ldp.staircase import probability_table
from veilstat.dp.ldp.tally import Counts, shape
from veilstat_client.randomizers import (
    LEVELS,
    Dictionary,
    ItemSet,
    Pair,
    Randomizer,
    Rappor,
    Report,
    SquareWave,
    Staircase,
)

_LARGEST_BATCH = 100_000
_BITS_AT_ONCE = 2**24


def zipf_shares(size: int, exponent: float = 1.1) -> Floats:
    weights = np.arange(1, size + 1) ** -exponent
    return np.asarray(weights / weights.sum())


def usual_values(randomizer: Dictionary | Pair | ItemSet | SquareWave | Staircase) -> Sequence[str]:
    if isinstance(randomizer, SquareWave):
        low, high = randomizer.bounds
        return [f"{number:.15g}" for number in np.linspace(low, high, 21)]
    return pair_labels(randomizer) if isinstance(randomizer, Pair) else randomizer.values


def wave_positions(wave: SquareWave, numbers: Floats, random: np.random.Generator) -> Counts:
    (low, high), size = wave.bounds, len(numbers)
    levels = (numbers.clip(low, high) - low) / (high - low) * LEVELS + random.random(size)
    near = levels.astype(np.int64).clip(0, LEVELS) + random.integers(wave.width, size=size)
    lies = random.random(size) < wave.positions * wave.rates[0]
    return np.where(lies, random.integers(wave.positions, size=size), near)


class SimulatedDevices:
    """Devices that hold `values` in shares that follow Zipf's law.

    For numbers, the values are numbers as text. For sets, each device has one item.
    """

    def __init__(self, randomizer: Randomizer, values: Sequence[str], seed: int | None) -> None:
        self.values = values
        self.shares: list[float] = zipf_shares(len(values)).tolist()
        self._randomizer = randomizer
        self._random = np.random.default_rng(seed)

    def batches(self, devices: int) -> Iterator[Report]:
        """One report from each of so many new devices."""
        size = min(_LARGEST_BATCH, _BITS_AT_ONCE // shape(self._randomizer)[1])
        for done in range(0, devices, size):
            held = self._random.choice(len(self.values), min(size, devices - done), p=self.shares)
            yield self._report(held)

    def reports_file(self, devices: int) -> Iterator[str]:
        """The lines of a reports file of Google's RAPPOR."""
        yield "client,cohort,bloom,prr,irr\n"
        clients, width = count(1), shape(self._randomizer)[1]
        for batch in self.batches(devices):
            for cohort, bits in zip(batch["cohorts"], batch["bits"], strict=True):
                yield f"{next(clients)},{cohort},,,{int(str(bits), 16):0{width}b}\n"

    def _report(self, held: Counts) -> Report:
        randomizer, random = self._randomizer, self._random
        if isinstance(randomizer, Pair):
            randomizer = randomizer.dictionary
        if isinstance(randomizer, SquareWave):
            numbers = np.array(self.values, float)[held]
            return {"values": wave_positions(randomizer, numbers, random).tolist()}
        if isinstance(randomizer, Staircase):
            holders = np.bincount(held, minlength=len(self.values))
            counts = random.multinomial(holders, probability_table(randomizer)).sum(axis=0)
            return {"values": np.repeat(np.arange(len(counts)), counts).tolist()}
        absent, present = randomizer.rates
        cohort_count, width = shape(randomizer)
        if isinstance(randomizer, Rappor):
            cohorts = random.integers(cohort_count, size=len(held))
            pairs, pair = np.unique(held * cohort_count + cohorts, return_inverse=True)
            distinct = (divmod(number, cohort_count) for number in pairs.tolist())
            blooms = np.array([randomizer.bloom_bits(self.values[v], c) for v, c in distinct])
            return {"cohorts": cohorts.tolist(), "bits": self._bits(blooms[pair], absent, present)}
        if randomizer.mechanism in ("oue", "set_oue"):
            return {"bits": self._bits(held[:, None], absent, present)}
        if isinstance(randomizer, ItemSet):
            named = random.integers(width - 1, size=len(held))
            draws, lying = random.random(len(held)), absent * (width - 1)
            truthful = np.where(draws < lying + present - absent, held, width - 1)
            return {"values": np.where(draws < lying, named, truthful).tolist()}
        lies = random.random(len(held)) >= present - absent
        return {"values": np.where(lies, random.integers(width, size=len(held)), held).tolist()}

    def _bits(self, true_bits: Counts, absent: float, present: float) -> list[str]:
        draws = self._random.random((len(true_bits), shape(self._randomizer)[1]), np.float32)
        bits = draws < absent
        np.put_along_axis(bits, true_bits, np.take_along_axis(draws, true_bits, 1) < present, 1)
        packed = np.packbits(bits, axis=1, bitorder="little")[:, ::-1]
        return packed.tobytes().hex(" ", packed.shape[1]).split()
