"""A collection's config, as a device reads it: whole and checked, or not at all."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from veilstat_client.cells import CellGrid
from veilstat_client.checks import is_whole, require
from veilstat_client.randomizers import (
    Dictionary,
    ItemSet,
    Pair,
    Randomizer,
    Rappor,
    SquareWave,
    Staircase,
    from_config,
)

AnswerKind = Literal["text", "a number", "a set", "a pair", "a location"]

YEAR_SECONDS = 366 * 86_400
MAX_EPOCH_SECONDS = 100 * YEAR_SECONDS

_KINDS: dict[type, AnswerKind] = {SquareWave: "a number", ItemSet: "a set", Pair: "a pair"}


@dataclass(frozen=True)
class DeviceConfig:
    """Two are equal if a report that was made under one is good under the other."""

    randomizer: Randomizer
    grid: CellGrid | None
    window_seconds: int
    epoch_seconds: int
    max_delay_seconds: int = field(compare=False)
    closed: bool = field(compare=False)

    def __post_init__(self) -> None:
        window, epoch = self.window_seconds, self.epoch_seconds
        require(is_whole(window, 1, YEAR_SECONDS), "window_seconds is out of range.")
        is_aligned = is_whole(epoch, window, MAX_EPOCH_SECONDS) and epoch % window == 0
        require(is_aligned, "epoch_seconds must be a whole number of windows.")
        is_bounded = is_whole(self.max_delay_seconds, 0, YEAR_SECONDS)
        require(is_bounded, "max_delay_seconds is out of range.")
        require(isinstance(self.closed, bool), "closed must be true or false.")
        if self.grid and not isinstance(self.randomizer, Rappor | Staircase):
            fits = (
                isinstance(self.randomizer, Dictionary)
                and self.randomizer.values == self.grid.values
            )
            require(fits, "A grid's cells must be the collection's values.")

    @classmethod
    def read(cls, config: Mapping[str, Any]) -> Self:
        window, closed = config.get("window_seconds", 0), config.get("closed", "")
        epoch, delay = config.get("epoch_seconds", window), config.get("max_delay_seconds", 0)
        try:
            return cls(
                from_config(config), CellGrid.from_config(config), window, epoch, delay, closed
            )
        except ValueError as error:
            raise ValueError(f"The collection's config is not safe to use. {error}") from None

    @property
    def takes(self) -> AnswerKind:
        return "a location" if self.grid else _KINDS.get(type(self.randomizer), "text")
