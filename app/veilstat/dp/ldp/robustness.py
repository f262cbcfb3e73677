"""How far false reports can move an estimate that is the mean of a score for each report."""

from veilstat.core.arrays import Floats


def without_false_reports(
    low: Floats, high: Floats, scores: tuple[Floats | float, Floats | float], false_share: float
) -> tuple[Floats, Floats]:
    """An interval for the honest reports' mean, from one for the mean of all reports.

    `scores` are the least and the most that a report can score. At worst, every false report has
    the one or the other. The division also widens the interval by as much as the honest reports'
    standard error can exceed that of all reports.
    """
    least, most = scores
    honest = 1 - false_share
    return (low - false_share * most) / honest, (high - false_share * least) / honest
