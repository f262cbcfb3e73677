"""The verdict on a table's risk."""

from veilstat.core.reports.formats import count, number, percent
from veilstat.core.verdict import Tone
from veilstat.sdc.risk.schemas import Interval, RiskMeasures, RiskResult, Unicity

_SAFE_K = 5
_UNREAD = (
    "Some columns may name people outright: the values of a table on Spark are not searched for "
    "identifiers. Upload an extract to check them."
)


def judged(found: RiskMeasures) -> RiskResult:
    result = _judged_by_rows(found)
    if found.tracks is None:
        return result
    worst = max(found.tracks.points, key=lambda one: one.singled_out[-1])
    if not worst.singled_out[-1]:
        return result
    home = max(found.tracks.home_and_work, key=lambda one: one.singled_out)
    within = f"{number(worst.cell_metres)} m"
    if worst.period_hours is not None:
        within += f" and {number(worst.period_hours)} h"
    findings = [
        f"Home and work, to within {number(home.cell_metres)} m, single out "
        f"{percent(home.singled_out)}.",
        result.verdict,
        *result.findings,
    ]
    verdict = f"To within {within}, {describe_unicity(worst, 'point')} of the {found.counted}."
    return RiskResult(**dict(found), verdict=verdict, tone="danger", findings=findings)


def _judged_by_rows(found: RiskMeasures) -> RiskResult:
    findings = _findings(found)
    if names := [one.column for one in found.direct_identifiers]:
        named = f"People may be named outright by {', '.join(names)}."
        if not found.sample_uniques:
            findings.insert(0, _headline(found))
            return RiskResult(**dict(found), verdict=named, tone=_tone(found), findings=findings)
        findings.insert(0, named)
    return RiskResult(**dict(found), verdict=_headline(found), tone=_tone(found), findings=findings)


def judged_unread(found: RiskMeasures) -> RiskResult:
    """For a table whose values were not read. Finding no identifier there is no comfort."""
    result = judged(found)
    if result.tone != "good":
        return result.model_copy(update={"findings": [*result.findings, _UNREAD]})
    findings = [result.verdict, *result.findings]
    return RiskResult(**dict(found), verdict=_UNREAD, tone="caution", findings=findings)


def span(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def describe_unicity(found: Unicity, point: str) -> str:
    """With the fewest points that single out as many as the most do."""
    share = found.singled_out[-1]
    known = found.singled_out.index(share) + 1
    verb = "singles" if known == 1 else "single"
    about = "" if found.exact else "about "
    return f"{count(known, f'known {point}')} {verb} out {about}{percent(share)}"


def _headline(found: RiskMeasures) -> str:
    if found.sample_uniques == 0:
        others = count(found.k - 1, "other")
        return f"{found.counted.all_share} quasi-identifiers with at least {others} in this table."
    among = f"{found.sample_uniques:,} of {found.counted.of(found.people)}"
    return (
        f"{among} ({percent(found.sample_uniqueness)}) can be singled out in this table by their "
        "quasi-identifiers."
    )


def _tone(found: RiskMeasures) -> Tone:
    if found.k == 1 or any(one.kind != "near_unique" for one in found.direct_identifiers):
        return "danger"
    disclosed = any(diversity.people_disclosed for diversity in found.sensitive.values())
    return "caution" if found.k < _SAFE_K or disclosed or found.direct_identifiers else "good"


def _findings(found: RiskMeasures) -> list[str]:
    findings = []
    if population := found.population_uniqueness:
        findings.append(
            f"In the population of {population.population_size:,}, about "
            f"{percent(population.estimate)} are unique ({span(population)}), and a match on "
            f"these columns is right {percent(population.correct_match)} of the time."
        )
    elif found.sample_uniques and found.weight is None:
        findings.append(
            "Anybody who knows these facts, and that the person is here, finds the row."
        )
    findings += [
        f"For {found.counted.of(diversity.people_disclosed)}, {name} follows from these columns."
        for name, diversity in found.sensitive.items()
        if diversity.people_disclosed
    ]
    if found.k < _SAFE_K:
        small = sum(band.people for band in found.class_sizes if band.smallest < _SAFE_K)
        findings.append(
            f"Equivalence classes of fewer than {_SAFE_K} hold {found.counted.of(small)}: coarsen "
            "or suppress values before you share this table."
        )
    keys = ", ".join(found.quasi_identifiers)
    return [*findings, f"This is against an intruder who knows {keys}, and no other column."]
