"""Made-up tables whose rows join: along their links, and to the real rows of public tables."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from veilstat.core.values import Value
from veilstat.dp.queries.design import MeasurementPlan
from veilstat.dp.rehearsal.rows import made_up_table, numbered
from veilstat.engines.groups import ARROW_TYPES
from veilstat.privacy.links import Warehouse
from veilstat.privacy.plan.joins.steps import KeyJoin, Node, Stacked, Stored

_MOST_PUBLIC_KEYS = 10_000

Options = dict[tuple[str, str], tuple[Value | None, ...]]
"""By table and column."""


def made_up_tables(design: MeasurementPlan, warehouse: Warehouse, rows: int) -> dict[str, pa.Table]:
    """One for each private table."""
    parts = (part.joined for part in (design, *(part for _, part in design.constants)))
    options = _public_keys(warehouse, [s for part in parts if part for s in _steps(part.node)])
    made: dict[str, pa.Table] = {}

    def table_of(name: str) -> pa.Table:
        if name not in made:
            link = warehouse.policies[name].rules.link
            made[name] = _joining(
                warehouse, name, rows, table_of(link.to) if link else None, options
            )
        return made[name]

    return {n: table_of(n) for n, policy in warehouse.policies.items() if not policy.rules.public}


def _joining(
    warehouse: Warehouse, name: str, rows: int, parent: pa.Table | None, options: Options
) -> pa.Table:
    policy, random = warehouse.policies[name], np.random.default_rng(0)
    table, keys = made_up_table(policy, rows), warehouse.unique_keys(name)
    cells = dict(zip(table.column_names, table.columns, strict=True))
    for column in policy.columns:
        if any(column.name in key for key in keys):
            cells[column.name] = numbered(column.type, np.arange(rows))
        elif values := options.get((name, column.name)):
            cells[column.name] = pa.array(values).take(random.integers(len(values), size=rows))
        cells[column.name] = cells[column.name].cast(ARROW_TYPES[column.type])
    if (link := policy.rules.link) and parent is not None:
        parents = parent.take(random.integers(len(parent), size=rows))
        cells |= {own: parents[key] for own, key in zip(link.columns, link.keys, strict=True)}
    table = pa.table(cells)
    for key in sorted(keys):  # few types, or the link itself, may have repeated one
        places = pa.table([*table.select(key).columns, np.arange(len(table))], [*key, ""])
        table = table.take(np.sort(places.group_by(key).aggregate([("", "min")])["_min"]))
    return table


def _public_keys(warehouse: Warehouse, steps: list[Node]) -> Options:
    """For each private column that a join equates with a public one, that one's values."""
    private = (step for step in steps if isinstance(step, Stored) and step.is_private)
    homes = {column: (step.table, name) for step in private for column, name in step.names}
    found: Options = {}
    for step in steps:
        if isinstance(step, KeyJoin) and not step.other.is_private and warehouse.public_rows:
            for own, other in (pair for pair in step.pairs if pair[0] in homes):
                values = warehouse.public_rows.values(step.other, other, None, _MOST_PUBLIC_KEYS)
                found[homes[own]] = values or ()
    return found


def _steps(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Stacked):
        for source, _ in node.branches:
            yield from _steps(source)
    elif not isinstance(node, Stored):
        yield from _steps(node.source)
        if isinstance(node, KeyJoin):
            yield from _steps(node.other)
