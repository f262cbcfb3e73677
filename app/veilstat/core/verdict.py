"""The verdict of a result. Reports, the command line and the console all show this one."""

from typing import Literal

from veilstat.core.models import ResponseBody

Tone = Literal["good", "caution", "danger", "neutral"]


class Judgement(ResponseBody):
    verdict: str
    """The main finding in one sentence."""
    tone: Tone
    """`good` is green, `caution` amber and `danger` red."""
    findings: list[str]
    """What the verdict rests on, the gravest first."""
