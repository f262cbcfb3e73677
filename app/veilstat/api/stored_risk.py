"""The risk of a table that an engine holds: from its rows, or on a cluster from counts."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from veilstat.api.risk import assess_columns
from veilstat.core.coding import code_column, code_columns, combine
from veilstat.core.columns import Column, find_column
from veilstat.core.conversion import is_ordered
from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.core.output import REPORT_FILE, Destination
from veilstat.core.verdict import Counted
from veilstat.engines.abilities import Ability
from veilstat.engines.class_counts import ClassCounts
from veilstat.engines.exact import count_rows, in_batches, read_columns
from veilstat.engines.session import Session
from veilstat.engines.tables import StoredTable
from veilstat.privacy.plan.operations import is_null
from veilstat.sdc.risk.assessment import AttributeDisclosure
from veilstat.sdc.risk.diversity import ValueCounts
from veilstat.sdc.risk.report import classes_report
from veilstat.sdc.risk.schemas import Diversity, RiskMeasures, RiskRequest, RiskResult
from veilstat.sdc.risk.summary import class_sizes, diversity, unowned_rows
from veilstat.sdc.risk.verdict import judged_unread

MAX_CELLS = 20_000_000

_LEFT_OUT = (
    "This table stays on Spark, so only classes were counted. Nothing was done to find the sets "
    "of columns that single people out."
)


def assess_stored(
    table: StoredTable, request: RiskRequest, out: Destination, notes: Sequence[str] = ()
) -> RiskResult:
    with table.open() as session:
        if not table.engine.can(Ability.READ_ROWS):
            result = _from_counts(session, table.columns, request, out)
            out.write(REPORT_FILE, classes_report(request, result).html())
            return result
        [rows] = count_rows(session, table.columns, [])
    batch_of = {c.name: batch for batch in in_batches(table.columns, rows) for c in batch}
    at_hand: dict[str, pa.ChunkedArray] = {}

    def read(name: str) -> pa.ChunkedArray:
        if name not in at_hand:
            with table.open() as session:
                batch = read_columns(session, table.columns, batch_of[name])
            at_hand.update(zip(batch.column_names, batch.columns, strict=True))
        return at_hand.pop(name)

    return assess_columns(table, read, request, out, notes)


def _from_counts(
    session: Session, stored: Sequence[Column], request: RiskRequest, out: Destination
) -> RiskResult:
    keys = [find_column(stored, name) for name in request.quasi_identifiers]
    unit = find_column(stored, request.privacy_unit) if request.privacy_unit else None
    counts = ClassCounts(session, stored, keys, unit)
    out.progress(0, "Counting classes")
    *unowned, rows = count_rows(session, stored, [is_null(unit)] if unit else [])
    sizes, classes, people = (np.asarray(c, dtype=np.int64) for c in counts.sizes().columns)
    if not len(sizes):
        raise InvalidRequest("The table has no rows, so there is nobody to assess.")

    sensitive = {}
    for done, name in enumerate(request.sensitive, start=1):
        out.progress(done / (len(request.sensitive) + 1), "Counting sensitive values")
        column = find_column(stored, name)
        sensitive[name] = _diversity(counts, column, request.recursive_l, has_units=bool(unit))

    k, everybody, uniques = int(sizes.min()), int(people.sum()), int(people[sizes == 1].sum())
    expected = float((people / sizes).sum())
    found = RiskMeasures(
        quasi_identifiers=request.quasi_identifiers,
        weight=None,
        counted=Counted.PEOPLE,
        rows=rows,
        people=everybody,
        privacy_unit=request.privacy_unit,
        k=k,
        classes=int(classes.sum()),
        class_sizes=class_sizes(sizes, classes, lambda chosen: int(people[chosen].sum())),
        sample_uniques=uniques,
        sample_uniqueness=uniques / everybody,
        expected_reidentifications=expected,
        global_risk=expected / everybody,
        max_risk=1 / k,
        household=None,
        sensitive=sensitive,
        suda=None,
        worst_subsets=[],
        population_uniqueness=None,
        direct_identifiers=[],
        notes=[*unowned_rows(sum(unowned)), _LEFT_OUT],
    )
    return judged_unread(found)


def _diversity(
    counts: ClassCounts, column: Column, recursive_l: int, *, has_units: bool
) -> Diversity:
    cells = counts.cells(column, MAX_CELLS + 1)
    if cells.num_rows > MAX_CELLS:
        raise TooLarge(
            f"The quasi-identifiers and {column.name!r} have over {MAX_CELLS:,} combinations. "
            "Register a view with coarser values."
        )
    of_cell = combine(code_columns(cells, cells.column_names[:-3]))
    values = code_column(cells["value"]).codes
    order = np.lexsort((values, of_cell.codes))
    people, attributed = (np.asarray(c, dtype=np.int64)[order] for c in cells.columns[-2:])
    by_value = ValueCounts(of_cell.codes[order], values[order], people, attributed, of_cell.size)
    disclosure = AttributeDisclosure.of(by_value, recursive_l, ordered=is_ordered(cells["value"]))
    if has_units:  # a person can be in several classes
        disclosed = counts.people_disclosed(column)
    else:
        disclosed = int(people[disclosure.distinct_l[by_value.classes] == 1].sum())
    return diversity(disclosure, recursive_l, disclosed)
