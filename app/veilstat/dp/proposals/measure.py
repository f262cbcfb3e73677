"""Measures a proposal: the only part of one that touches the rows.

The cap and each column's bounds come first. The columns that then look like groups share what is
left, so which ones they are follows from their types and from noisy results alone.
"""

from fractions import Fraction

import numpy as np
import pyarrow as pa

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.core.values import typed_value
from veilstat.dp.estimates import private_keys, private_unlisted_units
from veilstat.dp.proposals.plan import ProposalPlan
from veilstat.dp.proposals.schemas import Findings, NotProposed, Proposed, Subject
from veilstat.dp.release import Release
from veilstat.engines.ladders import LadderScan
from veilstat.privacy.contributions import RowWeight
from veilstat.privacy.ladder import COUNT_RUNGS, INTEGER_RUNGS, NUMBER_RUNGS, Ladder
from veilstat.privacy.meter import ALL
from veilstat.privacy.plan.operations import is_not_null
from veilstat.privacy.plan.terms import Clamped, Rows
from veilstat.privacy.policy import MAX_CAP, MAX_PROPOSED_GROUPS

# Parts of the cost. A rare group is harder to see than the size of most values.
_RANGE_PARTS, _VALUES_PARTS = 1, 3
_CHECK_SHARE = Fraction(1, 3)  # of a column's share for values: to count what its list misses
_WIDEST_CODES = 64
# A list is dropped if it misses more than noise explains so often, or this share of all units.
_FALSE_ALARM, _MOST_MISSED = 0.02, 0.1

_SPEND_MORE = "Spend more, or name fewer columns."


def propose(plan: ProposalPlan, release: Release) -> Findings:
    return _Proposing(plan, release).run()


class _Proposing:
    def __init__(self, plan: ProposalPlan, release: Release) -> None:
        self._plan, self._release, self._meter = plan, release, release.meter
        self._scan = release.scan()
        self._proposed = Proposed()
        self._not_proposed: list[NotProposed] = []

    def run(self) -> Findings:
        plan, unit = self._plan, self._release.policy.unit
        ranges = plan.wants_cap + len(plan.bounded)
        share = Fraction(_RANGE_PARTS, _RANGE_PARTS * ranges + _VALUES_PARTS * len(plan.grouped))
        if unit and plan.wants_cap:
            self._find_cap(unit, share)
        for column in plan.bounded:
            self._find_bounds(column, share)

        grouped = [c for c in plan.grouped if c not in plan.perhaps_codes or self._has_codes(c)]
        left = self._meter.remaining
        for column in grouped:
            self._find_values(column, left / len(grouped), ALL / len(grouped))
        return Findings(
            proposed=self._proposed,
            not_proposed=self._not_proposed,
            charged=self._release.charged,
            version=self._release.version,
        )

    def _find_cap(self, unit: Column, share: Fraction) -> None:
        ladder = Ladder.of_unit_sizes(*self._scan.unit_sizes(), COUNT_RUNGS)
        if largest := ladder.measure(self._meter, share).highest_rung():
            self._proposed.max_rows_per_unit = min(int(largest), MAX_CAP)
        else:
            reason = f"Too few units stand out from the noise. {_SPEND_MORE}"
            self._give_up(unit, Subject.MAX_ROWS_PER_UNIT, reason)

    def _find_bounds(self, column: Column, share: Fraction) -> None:
        rungs = INTEGER_RUNGS if column.type is ColumnType.INTEGER else NUMBER_RUNGS
        limit = 2 * float(rungs.heights[-1])
        one_unit = RowWeight.of(1, None, is_user_level=self._release.policy.unit is not None)
        value = Clamped(column, -limit, limit)
        present = self._release.scan(Rows(is_not_null(column)))  # a unit's weight goes to these
        scan = LadderScan(present, [], pa.table({}), None, one_unit, value, rungs)
        low, high = (float(end[0]) for end in scan.values().measure(self._meter, share).span())
        if np.isnan(low) or low == high == 0:
            reason = f"Too few values other than zero stand out from the noise. {_SPEND_MORE}"
            self._give_up(column, Subject.BOUNDS, reason)
            return
        if column.type is ColumnType.INTEGER:
            low, high = np.floor(low), np.ceil(high)
        if low == high:
            low, high = min(low, 0), max(high, 0)
        self._proposed.bounds[column.name] = (low + 0.0, high + 0.0)

    def _has_codes(self, column: Column) -> bool:
        bounds = self._proposed.bounds.get(column.name)
        return bounds is not None and bounds[1] - bounds[0] <= _WIDEST_CODES

    def _find_values(self, column: Column, share: Fraction, delta_share: Fraction) -> None:
        selected = private_keys(
            self._scan,
            self._meter,
            [column],
            share * (1 - _CHECK_SHARE),
            most=MAX_PROPOSED_GROUPS,
            delta_share=delta_share,
        )
        values = [value for value in selected.keys[0].to_pylist() if _can_list(value, column)]
        who = "rows" if self._release.policy.unit is None else "units"
        needed = f"a noisy count of {selected.threshold:,} {who}"
        if selected.was_cut or values in ([], [None]):
            reason = f"No value has {needed}. {_SPEND_MORE}"
            too_many = f"It has over {MAX_PROPOSED_GROUPS:,} values."
            self._give_up(column, Subject.VALUES, too_many if selected.was_cut else reason)
            return

        unlisted = private_unlisted_units(self._release, {column: values}, share * _CHECK_SHARE)
        missed, listed = int(unlisted.values[0]), int(selected.counts.values.sum())
        if missed < min(unlisted.noise.tail_point(_FALSE_ALARM), _MOST_MISSED * listed):
            self._proposed.values[column.name] = values
        else:
            reason = f"Some {missed:,} {who} seem to have rare values, and each needs {needed}."
            self._give_up(column, Subject.VALUES, f"{reason} {_SPEND_MORE}")

    def _give_up(self, column: Column, subject: Subject, reason: str) -> None:
        self._not_proposed.append(NotProposed(column=column.name, subject=subject, reason=reason))


def _can_list(value: bool | int | str | None, column: Column) -> bool:
    """A table can hold a value that a policy cannot, such as a very long text."""
    try:
        return value is None or typed_value(value, column.type, of=column.name) == value
    except InvalidRequest:
        return False
