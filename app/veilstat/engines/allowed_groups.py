"""Drops the groups that a query's filter rules out. No row of the data is read."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.engines.connection import storage_name
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.engines.groups import ARROW_TYPES
from veilstat.engines.session import Session, Statement
from veilstat.privacy.plan.exclusion import GroupTest, group_test, is_derived
from veilstat.privacy.plan.query import Query, key_column
from veilstat.privacy.plan.work import MAX_DEPTH, MAX_STEPS, is_affordable

_MOST_TRIALS = 4_000_000
# Trying a filter takes more than applying it, and far more if it compares a choice with a list.
_MOST_STEPS, _MOST_DEPTH = 4 * MAX_STEPS, 3 * MAX_DEPTH


def allowed_groups(session: Session, query: Query, groups: pa.Table) -> pa.Table:
    """The rows of `groups`, which has a column for each key, that a matching row could fall in."""
    condition = query.filter
    if condition is None or all(key.values is None for key in query.keys):
        return groups  # only rows that pass the filter select keys
    keys = [key_column(index, key) for index, key in enumerate(query.keys)]

    def narrowed(groups: pa.Table, traced: list[int]) -> pa.Table | None:
        values = {index: pc.unique(groups[index]).drop_null().to_pylist() for index in traced}
        test = group_test(condition, query.keys, values)
        return groups if test is None else _passing(session, test, keys, groups)

    derived = [index for index, key in enumerate(query.keys) if is_derived(key.expression)]
    if (together := narrowed(groups, derived)) is not None:
        return together
    for traced in [[], *([index] for index in derived)]:
        if (alone := narrowed(groups, traced)) is not None:
            groups = alone
    return groups


def _passing(
    session: Session, test: GroupTest, keys: list[Column], groups: pa.Table
) -> pa.Table | None:
    """None if that would take too many trials."""
    if not is_affordable([test.condition], _MOST_STEPS, _MOST_DEPTH):
        return None
    samples = {}
    for column, variable in test.variables.items():
        if (values := variable.samples()) is None:
            return None
        samples[column] = pa.array(values, ARROW_TYPES[column.type])
    others = [
        name for name, key in zip(groups.column_names, keys, strict=True) if key not in test.derived
    ]
    repeats = groups.group_by(others).aggregate([]).num_rows if others else 1
    if repeats * math.prod(map(len, samples.values())) > _MOST_TRIALS:
        return None

    compiler = ExpressionCompiler([*keys, *samples])
    matches = [
        exp.NullSafeEQ(this=compiler.compile(key), expression=compiler.compile(value))
        for key, value in test.derived.items()
    ]
    names = [storage_name(position) for position in range(len(keys) + len(samples))]
    numbered = groups.rename_columns(names[: len(keys)]).append_column(
        "place", [np.arange(len(groups))]
    )
    select = exp.select("place").distinct().where(*matches, compiler.compile(test.condition))
    with session.embedded() as embedded:
        tables = [
            embedded.provide(f"samples_{name}", pa.table({name: column_samples}))
            for name, column_samples in zip(names[len(keys) :], samples.values(), strict=True)
        ]
        # Joins run as written, and the groups can be looked up only once all samples are there.
        first, *joined = [*tables, embedded.provide("candidates", numbered)]
        select = select.from_(first)
        for table in joined:
            select = select.join(table, join_type="cross")
        passing = embedded.run(Statement(select.order_by("place"), compiler.parameters))
    return groups.take(passing["place"])
