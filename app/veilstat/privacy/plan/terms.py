"""What an engine is asked for: integers for each row, summed exactly.

Every sensitivity rests on the guarantees stated here; docs/privacy.md derives them.
"""

from dataclasses import dataclass

from veilstat.privacy.plan.expressions import Expression

GRID_BITS = 30
GRID = 2**GRID_BITS


@dataclass(frozen=True)
class OnGrid:
    """round((clamp(value, low, high) - origin) * scale), or missing where the value is."""

    value: Expression
    low: float
    high: float
    origin: float
    scale: float

    @classmethod
    def from_low(cls, value: Expression, low: float, high: float) -> "OnGrid":
        """From 0 at the lower bound to GRID at the upper one."""
        return cls(value, low, high, low, GRID / (high - low))

    @classmethod
    def from_zero(cls, value: Expression, low: float, high: float) -> "OnGrid":
        """Proportional to the value, between -GRID and GRID."""
        return cls(value, low, high, 0.0, GRID / max(-low, high))


@dataclass(frozen=True)
class Clamped:
    """A number for a ladder, and so not an integer. Missing where the value is."""

    value: Expression
    low: float
    high: float


@dataclass(frozen=True)
class UnitWeight:
    """floor(GRID * min(1, cap / the unit's matching rows)): at most cap * GRID over a unit."""

    cap: int


@dataclass(frozen=True)
class Portion:
    """floor(whole * part / GRID). For whole >= 0 and |part| <= GRID, no larger than whole."""

    whole: "Term"
    part: "Term"


@dataclass(frozen=True)
class Difference:
    left: "Term"
    right: "Term"


Term = int | OnGrid | UnitWeight | Portion | Difference


def portion(whole: Term, part: Term) -> Term:
    return part if whole == GRID else Portion(whole, part)


@dataclass(frozen=True)
class Sum:
    """The sum of `term` over the rows where it is present and `where` holds."""

    term: Term
    where: Expression | None = None


@dataclass(frozen=True)
class Cell:
    """A key: how many edges lie at or below `position`.

    Each of a group's windows has the edges start + i * width, for i from 0 to `bins`. Windows come
    in a table that has the group's keys, `group`, and `start_0`, `width_0`, `start_1` and so on.
    The key is then group * `cells` + that number of edges.
    """

    position: OnGrid
    windows: int
    bins: int

    @property
    def cells(self) -> int:
        return self.windows * (self.bins + 1) + 1


@dataclass(frozen=True)
class Rows:
    """The rows that a scan reads, beyond what the policy leaves out."""

    filter: Expression | None = None
    distinct: tuple[Expression, ...] | None = None
    """If given, a unit has one row for each combination of these that it has."""
