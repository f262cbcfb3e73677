"""Drops the categories that a set's filter rules out. No row of the data is read."""

from dataclasses import replace

from veilstat.dp.tables.design import SetDesign
from veilstat.dp.tables.variables import Values
from veilstat.engines.allowed_groups import allowed_groups
from veilstat.engines.groups import all_combinations
from veilstat.engines.session import Session
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.query import GroupKey, Presentation, Query


def without_ruled_out(design: SetDesign, session: Session) -> SetDesign:
    """They would show noise as people, and take those from the other categories."""
    if design.filter is None:
        return design

    def allowed(key: Expression, values: Values) -> Values:
        keys = (GroupKey(key, values),)
        query = Query(design.filter, keys, (), Presentation(()))
        return tuple(allowed_groups(session, query, all_combinations(keys, None))[0].to_pylist())

    ruled_out = {}
    for dimension in design.least_layout.dimensions:
        if dimension.edges:
            bands = tuple(range(len(dimension.edges) + 1))
            kept = set(allowed(dimension.band_key(), bands))
            ruled_out[dimension.key] = [band for band in bands if band not in kept]
    values = {key: own and allowed(key, own) for key, own in design.values.items()}
    return replace(design, values=values, ruled_out_bands=ruled_out)
