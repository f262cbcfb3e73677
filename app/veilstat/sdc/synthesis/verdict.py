"""The verdict on a synthetic file."""

from veilstat.core.reports.formats import percent
from veilstat.core.verdict import Judgement, Tone
from veilstat.sdc.synthesis.schemas import Disclosure
from veilstat.sdc.utility import report as utility_report
from veilstat.sdc.utility.schemas import Utility

_TOLERATED_RECORDS, _TOLERATED_HOUSEHOLDS, _TOLERATED_CLOSENESS = 0.01, 0.05, 0.6


def judge(disclosure: Disclosure | None, utility: Utility | None) -> Judgement:
    if disclosure is None or utility is None:
        unmeasured = "Neither disclosure nor utility was measured."
        return Judgement(verdict=unmeasured, tone="caution", findings=[])
    households = disclosure.copied_households
    tone: Tone = utility_report.verdict(utility).tone
    if (
        disclosure.copied_records.excess > _TOLERATED_RECORDS
        or (households and households.excess > _TOLERATED_HOUSEHOLDS)
        or disclosure.nearest_record.closer > _TOLERATED_CLOSENESS
    ):
        tone = "danger"
        headline = "The synthetic people are nearer to real ones than chance explains."
    elif tone == "good":
        headline = "The synthetic people behave like the real ones, and copy no more than chance."
    else:
        lost = "some detail" if tone == "caution" else "much of the picture"
        headline = f"The synthetic people copy no more than chance, but lose {lost}."
    tables = utility.two_way or utility.one_way
    moved = f"In a typical table, {percent(tables.total_variation)} of people are in another cell."
    return Judgement(verdict=headline, tone=tone, findings=[moved])
