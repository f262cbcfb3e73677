"""Adds what was proposed to a policy's rules, and changes nothing that the owner stated."""

from veilstat.dp.proposals.schemas import Proposed
from veilstat.privacy.policy import ColumnRules, Policy, Rules


def rules_with(proposed: Proposed, policy: Policy) -> Rules:
    """An earlier proposal stays where this one found nothing."""
    rules = policy.rules
    columns = dict(rules.columns)
    for column in policy.visible:
        found: dict[str, object] = {}
        if bounds := proposed.bounds.get(column.name):
            found["proposed_bounds"] = list(bounds)
        if values := proposed.values.get(column.name):
            found["proposed_values"] = values
        if found:
            columns[column.name] = columns.get(column.name, ColumnRules()).model_copy(update=found)
    cap = proposed.max_rows_per_unit or rules.proposed_max_rows_per_unit
    return rules.model_copy(update={"columns": columns, "proposed_max_rows_per_unit": cap})
