"""Reaching k within strata: classes of columns that are settled, such as a household's."""

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.core.coding import Coded, combine, sum_by
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import percent
from veilstat.sdc.anonymize.kanonymity.criteria import Criteria
from veilstat.sdc.anonymize.kanonymity.full_domain import Generalisation, generalise_columns
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice
from veilstat.sdc.anonymize.kanonymity.local import recode_locally

_MOST_DROPPED = 0.1


def protectable(criteria: Criteria, strata: Coded) -> Flags:
    """The rows whose stratum passes as one class. No masking can protect the others."""
    passes: Flags = criteria.passes(strata)[strata.codes]
    if (share := 1 - passes.mean()) > _MOST_DROPPED:
        raise InvalidRequest(
            f"{percent(share)} of the rows cannot be protected, since their households' size or "
            "columns set them apart. Ask for less, coarsen those columns, or leave out the id."
        )
    return passes


def recode_within(
    rows: Lattice, criteria: Criteria, strata: Coded | None, rng: np.random.Generator
) -> Integers:
    if strata is None:
        return recode_locally(rows, criteria, rng)
    criteria, classes = criteria.anchored(), combine([strata, rows.equal_rows()])
    is_open = sum_by(strata.codes, ~criteria.passes(classes)[classes.codes], strata.size) > 0
    levels = np.where(is_open[strata.codes], rows.common_levels(strata), 0)
    # Fewer than 2k rows make one class.
    divisible = (is_open & (strata.counts() >= 2 * criteria.k))[strata.codes]
    if divisible.any():
        part = rows.within(strata).take(divisible)
        levels[:, divisible] = recode_locally(part, criteria.take(divisible), rng)[:-1]
    return levels


def generalise_within(
    rows: Lattice, criteria: Criteria, strata: Coded | None, max_dropped: int
) -> Generalisation:
    if strata is None:
        return generalise_columns(rows, criteria, max_dropped)
    found = generalise_columns(rows.within(strata), criteria, max_dropped)
    return Generalisation(found.node[:-1], found.kept, found.optimal)
