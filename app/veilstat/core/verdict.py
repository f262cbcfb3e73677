"""The verdict of a result. Reports, the command line and the console all show this one."""

from enum import StrEnum
from typing import Literal

from veilstat.core.models import ResponseBody
from veilstat.core.reports.formats import count

Tone = Literal["good", "caution", "danger", "neutral"]


class Counted(StrEnum):
    """What a result's equivalence classes count: households, if they are the privacy unit."""

    PEOPLE = "people"
    HOUSEHOLDS = "households"

    @classmethod
    def by(cls, unit: str | None, household: str | None) -> "Counted":
        return cls.HOUSEHOLDS if unit is not None and unit == household else cls.PEOPLE

    def of(self, amount: int) -> str:
        return count(amount, "person" if self is Counted.PEOPLE else "household", self.value)

    @property
    def all_share(self) -> str:
        return "Everybody shares their" if self is Counted.PEOPLE else "Every household shares its"


class Judgement(ResponseBody):
    verdict: str
    """The main finding in one sentence."""
    tone: Tone
    """`good` is green, `caution` amber and `danger` red."""
    findings: list[str]
    """What the verdict rests on, the gravest first."""
