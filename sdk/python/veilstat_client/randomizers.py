"""What a device does to a value or a location before it leaves.

The TypeScript and Kotlin libraries do the same bit for bit; `sdk/vectors.json` holds them to it.
"""

import hashlib
import hmac
import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from veilstat_client.cells import OUTSIDE, CellGrid

HashDialect = Literal["python", "java"]
Report = dict[str, list[int] | list[str]]

MAX_EPSILON = 100
MAX_BITS = 4096
MAX_COHORTS = 1024
MAX_STEPS = 16


@dataclass(frozen=True)
class Dictionary:
    """A value of a shared list, randomised once and for all: epsilon-DP however often it is sent.

    `rr` is k-ary randomized response (Kairouz, Bonawitz and Ramage 2016) and `oue` is optimised
    unary encoding (Wang, Blocki, Li and Jha 2017).
    """

    mechanism: Literal["rr", "oue"]
    epsilon: float
    values: tuple[str, ...]
    other: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.epsilon <= MAX_EPSILON:
            raise ValueError(f"epsilon must be above 0 and at most {MAX_EPSILON}.")
        if len(self.values) < 2:
            raise ValueError("values must list at least two values.")
        if self.other is not None and self.other not in self.values:
            raise ValueError("other must be one of the values. Add it to the list.")

    @property
    def lifetime_epsilon(self) -> float:
        return self.epsilon

    @property
    def rates(self) -> tuple[float, float]:
        """The chance that a report names a value that the device lacks, and one that it has."""
        odds = math.exp(self.epsilon)
        if self.mechanism == "oue":
            return 1 / (odds + 1), 0.5
        return 1 / (odds + len(self.values) - 1), odds / (odds + len(self.values) - 1)

    def identity(self) -> bytes:
        other = -1 if self.other is None else self.values.index(self.other)
        return _fields(self.mechanism, self.epsilon, other, len(self.values), *self.values)

    def lists(self, value: str) -> bool:
        return self.other is not None or value in self.values

    def respond(self, value: str, *, permanent: bytes, cohort: bytes) -> Report:
        draws, size = uniform_draws(permanent), len(self.values)
        # Staying silent about an unlisted value would give it away, so a random one stands in.
        position = int(next(draws) * size)
        if self.lists(value):
            position = self.values.index(value if value in self.values else self.other)
        absent, present = self.rates
        if self.mechanism == "oue":
            rates = (present if bit == position else absent for bit in range(size))
            return {"bits": [_hexadecimal(next(draws) < rate for rate in rates)]}
        lies = next(draws) < absent * size
        return {"values": [int(next(draws) * size) if lies else position]}


@dataclass(frozen=True)
class Rappor:
    """Any text, through a Bloom filter (Erlingsson, Pihur and Korolova 2014), in their letters."""

    k: int
    h: int
    m: int
    p: float
    q: float
    f: float
    hash: HashDialect = "python"

    def __post_init__(self) -> None:
        if self.hash not in ("python", "java"):
            raise ValueError("hash must be python or java.")
        most_hashes = 16 if self.hash == "python" else 8
        for name, most in (("k", MAX_BITS), ("h", most_hashes), ("m", MAX_COHORTS)):
            count = getattr(self, name)
            if not isinstance(count, int) or not 1 <= count <= most:
                raise ValueError(f"{name} must be a whole number from 1 to {most}.")
        if not all(0 <= chance <= 1 for chance in (self.p, self.q, self.f)):
            raise ValueError("p, q and f must be from 0 to 1.")
        if self.f == 1 or self.p == self.q:
            raise ValueError("These reports would be pure noise. Set f below 1, and q above p.")
        if self.epsilon > MAX_EPSILON:
            raise ValueError("These parameters give no privacy. Raise f, or move p and q closer.")

    @property
    def rates(self) -> tuple[float, float]:
        """The chance of sending 1 for a Bloom bit that is 0, and for one that is 1."""
        coin = self.f * (self.p + self.q) / 2
        return coin + (1 - self.f) * self.p, coin + (1 - self.f) * self.q

    @property
    def epsilon(self) -> float:
        """The privacy loss of one report."""
        low, high = sorted(self.rates)
        if low <= 0 or high >= 1:
            return math.inf
        return self.h * math.log(high * (1 - low) / (low * (1 - high)))

    @property
    def lifetime_epsilon(self) -> float:
        """The privacy loss of any number of reports of one value."""
        return 2 * self.h * math.log(2 / self.f - 1) if self.f else math.inf

    def identity(self) -> bytes:
        return _fields("rappor", *astuple(self))

    def lists(self, value: str) -> bool:
        return True

    def bloom_bits(self, value: str, cohort: int) -> list[int]:
        """The h positions that a value sets in a cohort's filter, as in Google's clients."""
        digest = hashlib.md5(cohort.to_bytes(4) + value.encode(), usedforsecurity=False).digest()
        words = digest if self.hash == "python" else struct.unpack(">8H", digest)
        return [word % self.k for word in words[: self.h]]

    def respond(self, value: str, *, permanent: bytes, cohort: bytes) -> Report:
        number = int(next(uniform_draws(cohort)) * self.m)
        bloom = self.bloom_bits(value, number)
        kept = (
            draw < self.f / 2 if draw < self.f else bit in bloom
            for bit, draw in zip(range(self.k), uniform_draws(permanent), strict=False)
        )
        return {"cohorts": [number], "bits": [_hexadecimal(kept)]}


@dataclass(frozen=True)
class Staircase:
    """A cell of a grid, randomised once and for all so that nearer cells are likelier.

    After Wang and others' staircase randomized response (arXiv 2209.15091). Each step covers so
    many of the cells nearest to the true one. A cell weighs 1 if no step covers it, e^epsilon if
    all do, and in proportion between. "Outside" weighs as much as an average step's cells. The
    weights have the same sum for every true value, so no report is over e^epsilon times likelier
    from one than from another.
    """

    epsilon: float
    grid: CellGrid
    steps: tuple[int, ...]
    mechanism: ClassVar[Literal["staircase"]] = "staircase"

    def __post_init__(self) -> None:
        if not 0 < self.epsilon <= MAX_EPSILON:
            raise ValueError(f"epsilon must be above 0 and at most {MAX_EPSILON}.")
        fit = all(isinstance(step, int) and 1 <= step < self.grid.size for step in self.steps)
        if not (fit and 1 <= len(self.steps) <= MAX_STEPS):
            raise ValueError(
                f"Give 1 to {MAX_STEPS} steps, each of 1 to {self.grid.size - 1} cells."
            )

    @property
    def lifetime_epsilon(self) -> float:
        return self.epsilon

    @property
    def values(self) -> tuple[str, ...]:
        return self.grid.values

    def identity(self) -> bytes:
        return _fields(self.mechanism, self.epsilon, len(self.steps), *self.steps)

    def lists(self, value: str) -> bool:
        return True

    def respond(self, value: str, *, permanent: bytes, cohort: bytes) -> Report:
        draws, size = uniform_draws(permanent), self.grid.size
        width = sum(self.steps) / len(self.steps)
        if next(draws) < (size + width) / (size + math.exp(self.epsilon) * width):
            return {"values": [min(int(next(draws) * (size + width)), size)]}
        if value == OUTSIDE:
            return {"values": [size]}
        ranks = [rank for step in self.steps for rank in range(step)]
        return {"values": [self.grid.by_distance(int(value))[ranks[int(next(draws) * len(ranks))]]]}


Randomizer = Dictionary | Rappor | Staircase


def from_config(config: Mapping[str, Any]) -> Randomizer:
    """Takes the parameters alone: what a config claims about RAPPOR's epsilon is not trusted."""
    match config["mechanism"]:
        case "rappor":
            return Rappor(*(config["rappor"][name] for name in (*"khmpqf", "hash")))
        case "rr" | "oue" as mechanism:
            values = tuple(config["values"])
            return Dictionary(mechanism, config["epsilon"], values, config.get("other"))
        case "staircase" if grid := CellGrid.from_config(config):
            return Staircase(config["epsilon"], grid, tuple(config["steps"]))
    raise ValueError("The collection's mechanism is not known. Update this library.")


def privacy_loss(randomizer: Randomizer, reports: int) -> float:
    """A bound for so many reports of one value."""
    return min(reports * randomizer.epsilon, randomizer.lifetime_epsilon)


class PermanentResponse(NamedTuple):
    scope: str
    """Names the collection with all its parameters."""
    tag: str
    """Names the response without showing the value."""
    report: Report


def permanent_response(
    randomizer: Randomizer, collection: str, value: str, secret: bytes, grid: CellGrid | None
) -> PermanentResponse:
    """Every parameter goes into the seed: the same draws under two configs could betray a value."""
    scope = _fields(collection) + randomizer.identity()
    if grid:
        scope += _fields("grid", *grid.bbox, grid.columns, grid.rows)
    permanent = _mac(secret, _fields("permanent") + scope + _fields(value))
    cohort = _mac(secret, _fields("cohort") + scope)
    report = randomizer.respond(value, permanent=permanent, cohort=cohort)
    return PermanentResponse(_tag(cohort), _tag(permanent), report)


def instantaneous_response(randomizer: Randomizer, kept: Report, fresh: bytes) -> Report:
    """What is sent of a permanent response. Only RAPPOR randomises it again."""
    if not isinstance(randomizer, Rappor):
        return kept
    bits, draws = int(str(kept["bits"][0]), 16), uniform_draws(fresh)
    rates = (randomizer.q if bits >> bit & 1 else randomizer.p for bit in range(randomizer.k))
    return kept | {"bits": [_hexadecimal(next(draws) < rate for rate in rates)]}


def randomize(
    randomizer: Randomizer,
    collection: str,
    value: str,
    *,
    secret: bytes,
    fresh: bytes,
    grid: CellGrid | None = None,
) -> tuple[str, Report]:
    """Both steps: the permanent response's tag, and the report."""
    _, tag, kept = permanent_response(randomizer, collection, value, secret, grid)
    return tag, instantaneous_response(randomizer, kept, fresh)


def uniform_draws(seed: bytes) -> Iterator[float]:
    """Numbers in [0, 1) of 53 bits each, from HMAC-SHA256 in counter mode."""
    for counter in itertools.count():
        for word in struct.unpack(">4Q", _mac(seed, counter.to_bytes(4))):
            yield (word >> 11) / 2**53


def _tag(seed: bytes) -> str:
    return _mac(seed, b"tag")[:16].hex()


def _mac(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256")


def _fields(*fields: str | float) -> bytes:
    """Text as its length and its UTF-8, numbers as doubles: the same bytes in every language."""
    return b"".join(
        len(field.encode()).to_bytes(4) + field.encode()
        if isinstance(field, str)
        else struct.pack(">d", field)
        for field in fields
    )


def _hexadecimal(bits: Iterable[bool]) -> str:
    """Whole bytes, with the last bit first."""
    digits = "".join("1" if bit else "0" for bit in bits)[::-1]
    return int(digits, 2).to_bytes((len(digits) + 7) // 8).hex()
