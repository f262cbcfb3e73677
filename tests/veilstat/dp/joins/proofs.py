"""The two properties of a statement with joins, for the quick tests and the long check."""

import numpy as np
import pyarrow as pa
import pytest
from sqlglot import exp

from tests.support.local_release import RecordingMeter, meter_for
from tests.veilstat.dp.joins.warehouse import (
    PRIVATE,
    UNCLAIMED,
    LocalWarehouse,
    private_rows,
    tables,
)
from veilstat.dp.queries.measure import measure
from veilstat.engines.relations import joined_session
from veilstat.engines.session import Statement
from veilstat.privacy.meter import Meter

NEWCOMER = {"acct": UNCLAIMED, "owner": 10**12}


class Noiseless(Meter):
    def _add(self, noise, exact):
        return exact


def noiseless():
    """Its epsilon is so large that a ladder takes no small weight for noise."""
    return meter_for(epsilon=10**6, kind=Noiseless)


def check_against_duckdb(warehouse, plain, sql, unit="acct"):
    """A public group that no row has must come out empty."""
    design = warehouse.design(sql, unit, max_rows_per_unit=64, max_groups_per_unit=16)
    answer, keys = warehouse.answer(design, noiseless()), len(design.query.keys)
    expected = {row[:keys]: row[keys:] for row in plain[unit].execute(sql).fetchall()}
    for row in (tuple(row.values()) for row in answer.rows):
        wanted = expected.pop(row[:keys], [0] * (len(row) - keys))
        wanted = [float(number or 0) for number in wanted]
        assert [n or 0 for n in row[keys:]] == pytest.approx(wanted, rel=1e-4, abs=0.005), sql
    assert not expected, sql
    return answer


def with_newcomer(settings, seed):
    """One more unit, among the others' rows. It names their accounts, and claims stray rows."""
    added = private_rows(seed, [NEWCOMER["acct"]], [NEWCOMER["owner"]])
    found, random = tables(), np.random.default_rng(seed)
    added["visits"]["day"] = [day + 4 for day in added["visits"]["day"]]  # its keys stay unique
    added["items"]["price"] = np.resize([1e308, -np.inf, np.inf, 0.1], len(added["items"]["day"]))
    for name in PRIVATE:
        both = pa.concat_tables([found[name], pa.table(added[name], schema=found[name].schema)])
        found[name] = both.take(random.permutation(len(both)))
    return LocalWarehouse(settings, found)


def rows_by_unit(warehouse, design, joined):
    """The rows that the bounding is given, masked ones too."""
    constants = {column: 1.5 for column, _ in design.constants}
    columns = joined.policy.columns
    with warehouse.release(design, None) as release:
        session = joined_session(release.session, joined.warehouse, joined.node, columns, constants)
        table = session.run(Statement(exp.select("*").from_(session.rows())))
    rows = {}
    for row in (tuple(row.values()) for row in table.to_pylist()):
        rows.setdefault(row[columns.index(joined.policy.unit)], []).append(row)
    return rows


def check_one_more_unit(without, with_unit, sql, unit, **fields):
    """Returns whether the unit moved anything."""
    design = without.design(sql, unit, **fields)
    assert design.canonical() == with_unit.design(sql, unit, **fields).canonical()
    joined = design.joined.to_store(design.query)
    before, after = (rows_by_unit(each, design, joined) for each in (without, with_unit))
    after.pop(NEWCOMER[unit], None)
    assert _unordered(before, joined) == _unordered(after, joined), sql

    meters = [meter_for(epsilon=20, kind=RecordingMeter) for _ in range(2)]
    meters[1].script = meters[0].records
    for warehouse, meter in zip((without, with_unit), meters, strict=True):
        with warehouse.release(design, meter) as release:
            measure(design, release)
    moves = [
        np.abs(second.astype(object) - first).sum() / stated
        for (first, stated, _), (second, _, _) in zip(*(m.records for m in meters), strict=True)
    ]
    assert max(moves, default=0) <= 1, sql
    return any(moves)


def _unordered(rows, joined):
    """Which of its rows stands for a group is left to the engine, so flags are only counted."""
    flags = ["is the first" in column.name for column in joined.policy.columns]
    return {
        unit: (
            sorted(
                repr([x for x, flag in zip(row, flags, strict=True) if not flag]) for row in own
            ),
            [sum(map(bool, cells)) for cells in zip(*own, strict=True)],
        )
        for unit, own in rows.items()
    }
