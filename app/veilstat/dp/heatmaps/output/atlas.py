"""A released sequence of maps, with all that is needed to draw it."""

from dataclasses import dataclass

from veilstat.core.arrays import Flags, Floats
from veilstat.core.spatial.frames import Frames
from veilstat.core.spatial.tilings import Tiling


@dataclass(frozen=True)
class Atlas:
    values: Floats
    """Frames by rows by columns. Withheld cells hold 0."""
    tiling: Tiling
    frames: Frames
    withheld: Flags
    legend: str

    @property
    def by_cell(self) -> Floats:
        """Frames by cells."""
        return self.values.reshape(len(self.values), -1)

    def frame_name(self, index: int) -> str:
        return f"frame_{index:03}"
