"""Decides what a proposal will look for, from the policy and the request alone."""

from dataclasses import dataclass

from pydantic import JsonValue

from veilstat.core.columns import Column, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.dp.proposals.schemas import MAX_COLUMNS, ProposalRequest
from veilstat.privacy.policy import Policy

_GROUPED_TYPES = (ColumnType.TEXT, ColumnType.BOOLEAN, ColumnType.INTEGER)


@dataclass(frozen=True)
class ProposalPlan:
    wants_cap: bool
    bounded: tuple[Column, ...]
    """The columns for which to find bounds."""
    grouped: tuple[Column, ...]
    """The columns for which to find values."""
    perhaps_codes: tuple[Column, ...]
    """Those of `grouped` that are passed over, unless their noisy bounds lie close together."""

    def canonical(self) -> JsonValue:
        parts = (self.bounded, self.grouped, self.perhaps_codes)
        names: list[JsonValue] = [[column.name for column in part] for part in parts]
        return {"cap": self.wants_cap, "columns": names}

    @property
    def summary(self) -> str:
        names = dict.fromkeys(column.name for column in (*self.bounded, *self.grouped))
        return f"A proposal for {', '.join([*names, *['rows per unit'] * self.wants_cap])}"


def plan_proposal(request: ProposalRequest, policy: Policy) -> ProposalPlan:
    named = {policy.column(name, field="columns") for name in request.columns or ()}
    chosen = [
        column
        for column in policy.visible
        if (column in named if named else column not in policy.bounds)
        and column not in (policy.unit, *policy.values)
    ]
    bounded = tuple(c for c in chosen if c.type.is_numeric and c not in policy.bounds)
    grouped = tuple(c for c in chosen if c.type in _GROUPED_TYPES and request.values)
    rules, examined = policy.rules, {*bounded, *grouped}
    # Whoever names columns wants the cost spent on them, but totals cannot use bounds with no cap.
    has_cap = rules.max_rows_per_unit or (named and rules.proposed_max_rows_per_unit)
    wants_cap = policy.unit is not None and not has_cap

    if idle := sorted(column.name for column in named - examined):
        raise InvalidRequest(
            f"There is nothing to propose for {idle[0]!r}. Bounds are proposed for numbers, and "
            "values for text, booleans and integers, where the policy does not state them. The "
            "privacy unit gets neither.",
            field="columns",
        )
    if not (examined or wants_cap):
        raise InvalidRequest("The policy already states all that could be proposed.")
    if len(examined) > MAX_COLUMNS:
        raise InvalidRequest(
            f"One proposal covers up to {MAX_COLUMNS} columns, and this table has "
            f"{len(examined):,} to cover. Name those that analysts will use.",
            field="columns",
        )
    perhaps_codes = () if named else tuple(column for column in grouped if column in bounded)
    return ProposalPlan(wants_cap, bounded, grouped, perhaps_codes)
