"""What a device does to a value before it leaves.

A randomizer checks its parameters when it is made, and then takes the same steps and the same
number of draws for every value, so that neither an error nor a delay can tell what the value was.
The TypeScript and Kotlin libraries do the same bit for bit; `sdk/vectors.json` holds them to it.
"""

import hashlib
import hmac
import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

from veilstat_client.cells import OUTSIDE, CellGrid
from veilstat_client.checks import as_object, as_tuple, is_number, is_whole, require

HashDialect = Literal["python", "java"]
Report = dict[str, list[int] | list[str]]
Draws = Iterator[float]

MAX_EPSILON = 100
MAX_VALUES = 20_000
MAX_BITS = 4096
MAX_COHORTS = 1024
MAX_STEPS = 16
MAX_ITEMS = 100
MAX_BOUND = 1e100
LEVELS = 256


@dataclass(frozen=True)
class Choices:
    """The values that an answer may take, and the one that stands for anything else."""

    values: tuple[str, ...]
    other: str | None = None

    def __post_init__(self) -> None:
        values = self.values
        require(2 <= len(values) <= MAX_VALUES, f"List from 2 to {MAX_VALUES:,} values.")
        require(all(isinstance(value, str) for value in values), "values must be text.")
        require(len(self._positions) == len(values), "List each value once.")
        is_listed = self.other is None or self.other in values
        require(is_listed, "other must be one of the values. Add it to the list.")

    @cached_property
    def _positions(self) -> Mapping[str | None, int]:
        return {value: position for position, value in enumerate(self.values)}

    def find(self, value: str) -> int:
        """The value's position, or else that of `other`, or else -1."""
        return self._positions.get(value, self._positions.get(self.other, -1))

    def position(self, value: str, draws: Draws) -> int:
        """Staying silent about an unlisted value would give it away, so a random one stands in."""
        found, random = self.find(value), _below(len(self.values), draws)
        return random if found < 0 else found


@dataclass(frozen=True)
class _OneTime:
    """A mechanism that randomises once: its report is epsilon-DP however often it is sent."""

    def __post_init__(self) -> None:
        epsilon = self.lifetime_epsilon
        is_sound = is_number(epsilon, 0, MAX_EPSILON) and epsilon > 0
        require(is_sound, f"epsilon must be above 0 and at most {MAX_EPSILON}.")

    @property
    def lifetime_epsilon(self) -> float:
        epsilon: float = vars(self)["epsilon"]
        return epsilon

    def lists(self, value: Any) -> bool:
        """Whether the collection can take the value as it is."""
        return True


@dataclass(frozen=True)
class Dictionary(_OneTime):
    """A value of a shared list.

    `rr` is k-ary randomized response (Kairouz, Bonawitz and Ramage 2016) and `oue` is optimised
    unary encoding (Wang, Blocki, Li and Jha 2017).
    """

    mechanism: Literal["rr", "oue"]
    epsilon: float
    values: tuple[str, ...]
    other: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.choices

    @cached_property
    def choices(self) -> Choices:
        return Choices(self.values, self.other)

    @property
    def rates(self) -> tuple[float, float]:
        """The probability that a report names a value that the device lacks, and one it has."""
        odds = math.exp(self.epsilon)
        if self.mechanism == "oue":
            return 1 / (odds + 1), 0.5
        return 1 / (odds + len(self.values) - 1), odds / (odds + len(self.values) - 1)

    def lists(self, value: str) -> bool:
        return self.choices.find(value) >= 0

    def respond(self, value: str, draws: Draws) -> Report:
        return self.respond_at(self.choices.position(value, draws), draws)

    def respond_at(self, position: int, draws: Draws) -> Report:
        size, rates = len(self.values), self.rates
        if self.mechanism == "oue":
            bits = (next(draws) < rates[bit == position] for bit in range(size))
            return {"bits": [_hexadecimal(bits)]}
        lies, random = next(draws) < rates[0] * size, _below(size, draws)
        return {"values": [random if lies else position]}


@dataclass(frozen=True)
class Pair(_OneTime):
    """The answers to two questions, as one value of a dictionary of all their pairs."""

    mechanism: Literal["rr", "oue"]
    epsilon: float
    questions: tuple[Choices, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.questions) == 2, "Give two questions.")
        size = math.prod(len(question.values) for question in self.questions)
        require(size <= MAX_VALUES, f"The questions may have {MAX_VALUES:,} pairs of values.")

    @cached_property
    def pairs(self) -> list[tuple[str, ...]]:
        """In the order of their positions: the second answer changes fastest."""
        return list(itertools.product(*(question.values for question in self.questions)))

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.mechanism, self.epsilon, tuple(map(str, range(len(self.pairs)))))

    def lists(self, value: tuple[str, str]) -> bool:
        return min(map(Choices.find, self.questions, value)) >= 0

    def respond(self, value: tuple[str, str], draws: Draws) -> Report:
        first, second = self.questions
        row, column = first.position(value[0], draws), second.position(value[1], draws)
        return self.dictionary.respond_at(row * len(second.values) + column, draws)


@dataclass(frozen=True)
class ItemSet(_OneTime):
    """Some values of a shared list, cut at random or padded with blanks to just `most_items`.

    A random subset of the values and blanks is drawn, and one that meets the device's set is
    e^epsilon times likelier than one that does not. Every set has the same size, so the weights
    have the same sum for all. `set_rr` draws a single member, and reports any blank as the
    position after the last value. `set_oue` takes each member independently, and leaves the blanks
    out of its report. With one item, it is optimised unary encoding.
    """

    mechanism: Literal["set_rr", "set_oue"]
    epsilon: float
    values: tuple[str, ...]
    other: str | None
    most_items: int

    def __post_init__(self) -> None:
        super().__post_init__()
        most = min(MAX_ITEMS, len(self.choices.values))
        require(is_whole(self.most_items, 1, most), f"most_items must be from 1 to {most}.")

    @cached_property
    def choices(self) -> Choices:
        return Choices(self.values, self.other)

    @property
    def rates(self) -> tuple[float, float]:
        """The probability that a report names a value that the device lacks, and one it has."""
        odds, most = math.exp(self.epsilon), self.most_items
        if self.mechanism == "set_rr":
            total = len(self.values) + most * odds
            return 1 / total, odds / total
        absent = 1 / (2 * most - 1 + most * odds)
        meets = absent * _geometric_sums(1 - absent, most)[-1]
        return absent, absent * odds / (1 + (odds - 1) * meets)

    def lists(self, value: Iterable[str]) -> bool:
        found = set(map(self.choices.find, value))
        return -1 not in found and len(found) <= self.most_items

    def respond(self, value: Iterable[str], draws: Draws) -> Report:
        size, most, (absent, present) = len(self.values), self.most_items, self.rates
        members = self._members(value, draws)
        if self.mechanism == "set_rr":
            lies = next(draws) < (size + most) * absent
            random, member = _below(size + most, draws), members[_below(most, draws)]
            return {"values": [min(random if lies else member, size)]}
        # Either all bits are independent, or they are drawn given that some member's is set.
        owes_a_bit = next(draws) >= present / absent / math.exp(self.epsilon)
        bits = [next(draws) < absent for _ in range(size + most)]
        for member, rest in zip(members, _geometric_sums(1 - absent, most)[::-1], strict=True):
            bits[member] = next(draws) < (1 / rest if owes_a_bit else absent)
            owes_a_bit &= not bits[member]
        return {"bits": [_hexadecimal(bits[:size])]}

    def _members(self, value: Iterable[str], draws: Draws) -> list[int]:
        """Positions, by selection sampling. Those from the number of values on are blanks."""
        size, most = len(self.values), self.most_items
        held = set(map(self.choices.find, value)) - {-1}
        members, taken, left = list(range(size, size + most + 1)), 0, len(held)
        for position in range(size):
            is_held = position in held
            takes = (next(draws) * left < most - taken) & is_held
            members[taken if takes else most] = position
            taken, left = taken + takes, left - is_held
        return members[:most]


@dataclass(frozen=True)
class SquareWave(_OneTime):
    """A number, clamped to the bounds and rounded at random to one of LEVELS + 1 even levels.

    The `width` positions from that level on are each e^epsilon times likelier than any other (Li
    and others 2020). Duchi's mechanism and the piecewise mechanism are this one with a particular
    width, and a particular way of scoring a report.
    """

    epsilon: float
    bounds: tuple[float, ...]
    width: int
    mechanism: ClassVar[Literal["square_wave"]] = "square_wave"

    def __post_init__(self) -> None:
        super().__post_init__()
        finite = all(is_number(bound, -MAX_BOUND, MAX_BOUND) for bound in self.bounds)
        ordered = finite and len(self.bounds) == 2 and float(self.bounds[0]) < float(self.bounds[1])
        require(ordered, f"bounds must be two numbers within ±{MAX_BOUND:g}, the lower first.")
        require(is_whole(self.width, 1, LEVELS), f"width must be from 1 to {LEVELS}.")

    @property
    def positions(self) -> int:
        return LEVELS + self.width

    @property
    def rates(self) -> tuple[float, float]:
        """The probability of a position outside the wave, and of one inside it."""
        odds = math.exp(self.epsilon)
        return 1 / (LEVELS + self.width * odds), odds / (LEVELS + self.width * odds)

    def respond(self, value: float, draws: Draws) -> Report:
        low, high = map(float, self.bounds)
        exact = (min(max(value, low), high) - low) / (high - low) * LEVELS
        level = min(int(exact + next(draws)), LEVELS)
        lies = next(draws) < self.positions * self.rates[0]
        random, near = _below(self.positions, draws), level + _below(self.width, draws)
        return {"values": [random if lies else near]}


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
    mechanism: ClassVar[Literal["rappor"]] = "rappor"

    def __post_init__(self) -> None:
        require(self.hash in ("python", "java"), "hash must be python or java.")
        most_hashes = 16 if self.hash == "python" else 8
        for name, most in (("k", MAX_BITS), ("h", most_hashes), ("m", MAX_COHORTS)):
            is_count = is_whole(getattr(self, name), 1, most)
            require(is_count, f"{name} must be a whole number from 1 to {most}.")
        are_probabilities = all(is_number(one, 0, 1) for one in (self.p, self.q, self.f))
        require(are_probabilities, "p, q and f must be from 0 to 1.")
        if self.f == 1 or self.p == self.q:
            raise ValueError("These reports would be pure noise. Set f below 1, and q above p.")
        if self.epsilon > MAX_EPSILON:
            raise ValueError("These parameters give no privacy. Raise f, or move p and q closer.")

    @property
    def rates(self) -> tuple[float, float]:
        """The probability of sending 1 for a Bloom bit that is 0, and for one that is 1."""
        coin = self.f * (self.p + self.q) / 2
        return coin + (1 - self.f) * self.p, coin + (1 - self.f) * self.q

    @property
    def epsilon(self) -> float:
        """The privacy loss of one report."""
        low, high = sorted(self.rates)
        if low * (1 - high) <= 0:
            return math.inf
        return self.h * math.log(high * (1 - low) / (low * (1 - high)))

    @property
    def lifetime_epsilon(self) -> float:
        """The privacy loss of any number of reports of one permanent response."""
        return 2 * self.h * math.log(2 / self.f - 1) if self.f else math.inf

    def lists(self, value: str) -> bool:
        return True

    def bloom_bits(self, value: str, cohort: int) -> list[int]:
        """The h positions that a value sets in a cohort's filter, as in Google's clients."""
        text = value.encode(errors="replace")
        digest = hashlib.md5(cohort.to_bytes(4) + text, usedforsecurity=False).digest()
        words = digest if self.hash == "python" else struct.unpack(">8H", digest)
        return [word % self.k for word in words[: self.h]]

    def respond(self, value: str, draws: Draws) -> Report:
        cohort, bloom = _below(self.m, draws), [False] * self.k
        for bit in self.bloom_bits(value, cohort):
            bloom[bit] = True
        kept = (
            (draw < self.f / 2) | (draw >= self.f) & bit
            for bit, draw in zip(bloom, draws, strict=False)
        )
        return {"cohorts": [cohort], "bits": [_hexadecimal(kept)]}


@dataclass(frozen=True)
class Staircase(_OneTime):
    """A cell of a grid, randomised so that nearer cells are likelier.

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
        super().__post_init__()
        widest = self.grid.size - 1
        fit = all(is_whole(step, 1, widest) for step in self.steps)
        rule = f"Give 1 to {MAX_STEPS} steps, each of 1 to {widest} cells."
        require(fit and 1 <= len(self.steps) <= MAX_STEPS, rule)

    @property
    def values(self) -> tuple[str, ...]:
        return self.grid.values

    def respond(self, value: str, draws: Draws) -> Report:
        size, width = self.grid.size, sum(self.steps) / len(self.steps)
        lies = next(draws) < (size + width) / (size + math.exp(self.epsilon) * width)
        random = min(int(next(draws) * (size + width)), size)
        ranks = [rank for step in self.steps for rank in range(step)]
        is_outside = value == OUTSIDE
        near = self.grid.nearest(
            int("0" if is_outside else value), ranks[_below(len(ranks), draws)]
        )
        return {"values": [random if lies else size if is_outside else near]}


Randomizer = Dictionary | Pair | ItemSet | SquareWave | Rappor | Staircase


def from_config(config: Mapping[str, Any]) -> Randomizer:
    """Takes the parameters alone: what a config claims about RAPPOR's epsilon is not trusted."""
    epsilon: Any = config.get("epsilon")
    match config.get("mechanism"):
        case "rappor":
            options = as_object(config.get("rappor"), "rappor")
            parameters: list[Any] = [options.get(name) for name in (*"khmpqf", "hash")]
            return Rappor(*parameters)
        case "rr" | "oue" as mechanism if config.get("questions") is not None:
            questions = (
                as_object(q, "A question") for q in as_tuple(config["questions"], "questions")
            )
            return Pair(mechanism, epsilon, tuple(Choices(*_listed(one)) for one in questions))
        case "rr" | "oue" as mechanism:
            return Dictionary(mechanism, epsilon, *_listed(config))
        case "set_rr" | "set_oue" as mechanism:
            return ItemSet(mechanism, epsilon, *_listed(config), config.get("most_items", 0))
        case "square_wave":
            return SquareWave(
                epsilon, as_tuple(config.get("bounds"), "bounds"), config.get("width", 0)
            )
        case "staircase" if grid := CellGrid.from_config(config):
            return Staircase(epsilon, grid, as_tuple(config.get("steps"), "steps"))
    raise ValueError("The collection's mechanism is not known. Update this library.")


def privacy_loss(randomizer: Randomizer, reports: int) -> float:
    """A bound for so many reports of one permanent response."""
    return min(reports * randomizer.epsilon, randomizer.lifetime_epsilon)


def instantaneous_response(randomizer: Randomizer, kept: Report, draws: Draws) -> Report:
    """What is sent of a permanent response. Only RAPPOR randomises it again."""
    if not isinstance(randomizer, Rappor):
        return kept
    bits, rates = int(str(kept["bits"][0]), 16), (randomizer.p, randomizer.q)
    sent = (next(draws) < rates[bits >> bit & 1] for bit in range(randomizer.k))
    return kept | {"bits": [_hexadecimal(sent)]}


def uniform_draws(seed: bytes) -> Draws:
    """Numbers in [0, 1) of 53 bits each, from HMAC-SHA256 in counter mode."""
    for counter in itertools.count():
        for word in struct.unpack(">4Q", hmac.digest(seed, counter.to_bytes(4), "sha256")):
            yield (word >> 11) / 2**53


def _listed(fields: Mapping[str, Any]) -> tuple[tuple[str, ...], str | None]:
    return as_tuple(fields.get("values"), "values"), fields.get("other")


def _below(limit: int, draws: Draws) -> int:
    return int(next(draws) * limit)


def _geometric_sums(ratio: float, count: int) -> list[float]:
    """1, 1 + ratio, 1 + ratio + ratio^2 and so on. The closed form fails for a ratio near 1."""
    return list(itertools.accumulate([1.0] * count, lambda total, _: 1 + ratio * total))


def _hexadecimal(bits: Iterable[bool]) -> str:
    """Whole bytes, with the last bit first."""
    digits = "".join("01"[bit] for bit in bits)[::-1]
    return int(digits, 2).to_bytes((len(digits) + 7) // 8).hex()
