"""Reaching k within strata: classes of columns that are settled, such as a household's."""

import numpy as np

from veilstat.core.arrays import Flags, Integers
from veilstat.core.coding import Coded, combine, run_starts, sort_keys, sum_by
from veilstat.core.errors import InvalidRequest
from veilstat.core.reports.formats import percent
from veilstat.sdc.anonymize.kanonymity.criteria import Criteria
from veilstat.sdc.anonymize.kanonymity.full_domain import Generalisation, generalise_columns
from veilstat.sdc.anonymize.kanonymity.lattice import Lattice, Tree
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


def recode_within(rows: Lattice, criteria: Criteria, strata: Coded | None) -> Integers:
    if strata is None:
        return recode_locally(rows, criteria)
    criteria, classes = criteria.anchored(), combine([strata, rows.equal_rows()])
    is_open = sum_by(strata.codes, ~criteria.passes(classes)[classes.codes], strata.size) > 0
    levels = np.where(is_open[strata.codes], rows.common_levels(strata), 0)
    # Fewer than 2k rows make one class.
    is_divisible = is_open & (strata.counts() >= 2 * criteria.k)
    order, ordered = sort_keys(strata.codes, strata.size)
    for members in np.split(order, run_starts(ordered)[1:]):
        if is_divisible[strata.codes[members[0]]]:
            levels[:, members] = recode_locally(rows.take(members), criteria.take(members))
    return levels


def generalise_within(
    rows: Lattice, criteria: Criteria, strata: Coded | None, max_dropped: int
) -> Generalisation:
    if strata is None:
        return generalise_columns(rows, criteria, max_dropped)
    fixed = Tree(np.arange(strata.size)[None], np.zeros(strata.size))
    wider = Lattice([*rows.trees, fixed], np.vstack([rows.values, strata.codes]), rows.weights)
    found = generalise_columns(wider, criteria, max_dropped)
    return Generalisation(found.node[:-1], found.kept, found.optimal)
