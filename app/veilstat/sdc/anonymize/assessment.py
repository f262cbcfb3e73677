"""A recipe's risk before and after, the guarantees that it meets, and its information loss."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import Coded
from veilstat.core.conversion import is_ordered, to_numbers, to_text, to_weights
from veilstat.core.equivalence import equivalence_classes, groups_of
from veilstat.core.errors import InvalidRequest
from veilstat.core.verdict import Counted
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.draft import Draft, SourceTable, with_columns
from veilstat.sdc.anonymize.households import Grouping, counted_sizes, groupings_of
from veilstat.sdc.anonymize.kanonymity.criteria import ROUNDING, SUPPRESSED, code_sensitive
from veilstat.sdc.anonymize.linkage import link_records
from veilstat.sdc.anonymize.methods.numeric import standardise
from veilstat.sdc.anonymize.recipe import Recipe, Target
from veilstat.sdc.anonymize.roles import identifiers_left
from veilstat.sdc.anonymize.schemas import (
    ClassRisk,
    ColumnLoss,
    Guarantee,
    HouseholdClasses,
    RecipeAssessment,
    RecipeMeasures,
    SensitiveRisk,
)
from veilstat.sdc.anonymize.steps import Effect
from veilstat.sdc.anonymize.tied_rows import tied_rows
from veilstat.sdc.anonymize.verdict import judge, people_disclosed
from veilstat.sdc.risk.diversity import value_counts
from veilstat.sdc.risk.individual import individual_risk
from veilstat.sdc.utility.comparison import Comparison, Original


def assess(
    recipe: Recipe, draft: Draft, released: pa.Table, comparison: Comparison | None
) -> RecipeAssessment:
    """`released` has the draft's rows in the draft's order, as a recipient will read them."""
    source, keys, units = draft.source, recipe.key_columns(), draft.units
    groupings, left = groupings_of(source, recipe), identifiers_left(recipe, draft)
    sizes = {
        n: c
        for n, c in counted_sizes(draft, groupings).items()
        if n in {*keys} & {*released.column_names}
    }
    released = with_columns(released, sizes)
    before = after = linkage = risk = None
    weight, weighted = recipe.released_weight(), released
    if weight and weight not in released.column_names:
        weighted = released.append_column(weight, draft.table[weight])
    if keys:
        before = class_risk(source.table, keys, recipe.sensitive_columns(), source.units, weight)
        after = class_risk(weighted, keys, recipe.sensitive_columns(), units, weight)
        risk = after.match_rate
        shown = [name for name in keys if name in released.column_names]
        if {*shown} & {*recipe.changed(Effect.PERTURBS)}:
            known = [*recipe.changed(Effect.REPLACES), *sizes]
            replaced = {name: released[name] for name in known if name in shown}
            truth = with_columns(draft.truth.select(shown), replaced)
            transitions = {
                name: one
                for name, one in draft.transitions.items()
                if name in shown and name not in replaced
            }
            linkage = link_records(truth, released.select(shown), units, transitions)
            risk = linkage.rate
    guarantees = [*_step_guarantees(recipe, weighted, units)]
    if recipe.target and after and risk is not None:
        guarantees += check_target(recipe.target, keys, after, linkage.high if linkage else risk)
    guarantees += _group_guarantees(guarantees, released, draft, groupings)
    # Keys that were named count even if unchanged, so that a search's recipes are scored alike.
    named = [name for name in recipe.quasi_identifiers or () if name in released.column_names]
    scored = dict.fromkeys([*recipe.changed(Effect.COARSENS, Effect.PERTURBS), *named])
    losses = [_loss(draft, name) for name in scored if name not in recipe.changed(Effect.REPLACES)]
    found = RecipeMeasures(
        counted=Counted.by(source.privacy_unit, source.description.household),
        households=_household_classes(keys, released, draft, groupings),
        identifiers_left=left,
        people_disclosed=people_disclosed(recipe, draft, released) if keys else {},
        tied_rows=tied_rows(recipe, draft, released) if keys else [],
        rows=released.num_rows,
        dropped_rows=draft.dropped_rows,
        quasi_identifiers=keys,
        k=after.k if after else None,
        risk=risk,
        risk_before=before,
        risk_after=after,
        linkage=linkage,
        guarantees=guarantees,
        information_loss=float(np.mean([column.loss for column in losses] or [0])),
        suppressed_cells=sum(column.suppressed for column in losses),
        losses=losses,
        utility_score=comparison.score if comparison else None,
    )
    return judge(recipe, draft, found, groupings)


def _shared_classes(
    keys: Sequence[str], released: pa.Table, draft: Draft, grouping: Grouping
) -> HouseholdClasses | None:
    shared = [name for name in keys if name in grouping.shared and name in released.column_names]
    if not shared:
        return None
    classes = equivalence_classes([groups_of(released, shared)], grouping.of_row(draft))
    return HouseholdClasses(column=grouping.column, columns=shared, k=classes.k)


def _household_classes(
    keys: Sequence[str], released: pa.Table, draft: Draft, groupings: Sequence[Grouping]
) -> HouseholdClasses | None:
    household = draft.source.description.household
    found = (_shared_classes(keys, released, draft, g) for g in groupings if g.column == household)
    return next(found, None)


def _group_guarantees(
    stated: Sequence[Guarantee], released: pa.Table, draft: Draft, groupings: Sequence[Grouping]
) -> list[Guarantee]:
    """Each k holds again on the columns that a household shares, where it counts households."""
    return [
        Guarantee(
            source=one.source,
            columns=classes.columns,
            counted_by=grouping.column,
            measure="k",
            stated=one.stated,
            reached=classes.k,
            met=classes.k >= one.stated,
        )
        for one in stated
        for grouping in groupings
        if one.measure == "k"
        and (classes := _shared_classes(one.columns, released, draft, grouping))
    ]


def prepare_original(source: SourceTable, recipe: Recipe) -> Original:
    """The released columns that an analyst would tabulate."""
    weight = recipe.released_weight()
    ids = [column.name for column in source.description.columns if column.is_id]
    others = {
        *recipe.changed(Effect.REPLACES),
        *recipe.households(),
        *ids,
        source.privacy_unit,
        weight,
    }
    columns = [name for name in source.table.column_names if name in recipe.released() - others]
    weight = weight if weight in source.table.column_names else None
    codes, weights = source.description.codes, to_weights(source.table, weight)
    return Original(source.table, columns=columns, categorical=codes, weights=weights)


def compare(original: Original, recipe: Recipe, draft: Draft) -> Comparison | None:
    """None if nothing but identifiers is released."""
    weights = to_weights(draft.table, recipe.released_weight())
    released = draft.table.select([n for n in draft.table.column_names if n in recipe.released()])
    with suppress(InvalidRequest):
        return original.compare(released, weights=weights, hierarchies=draft.hierarchies)
    return None


def class_risk(
    table: pa.Table,
    keys: Sequence[str],
    sensitive: Sequence[str],
    units: Coded | None,
    weight: str | None = None,
) -> ClassRisk:
    """Columns that the table lacks tell an intruder nothing."""
    present = table.column_names
    classes = equivalence_classes([groups_of(table, [n for n in keys if n in present])], units)
    weighted = classes.weighted_sizes(to_weights(table, weight)) if weight in present else None
    risks = classes.worst_by_person(individual_risk(classes.sizes, weighted))
    disclosures = {}
    for name in sensitive:
        if name in present:
            counts = value_counts(classes, *code_sensitive(table[name]))
            disclosures[name] = SensitiveRisk(
                distinct_l=int(counts.distinct_l().min()),
                entropy_l=counts.entropy_l().min(),
                t=counts.t(ordered=is_ordered(table[name])).max(),
            )
    return ClassRisk(
        k=classes.k,
        classes=len(classes.sizes),
        sample_uniques=classes.people_in(classes.sizes == 1),
        expected_reidentifications=risks.sum(),
        global_risk=risks.sum() / classes.people,
        max_risk=risks.max(),
        match_rate=classes.worst_by_person(1 / classes.sizes).sum() / classes.people,
        sensitive=disclosures,
    )


def _step_guarantees(
    recipe: Recipe, released: pa.Table, units: Coded | None
) -> Iterator[Guarantee]:
    for position, step in enumerate(recipe.steps):
        if isinstance(step, steps.ReachK):
            keys, sensitive = step.columns, step.sensitive
            target = Target(k=step.k, l=step.l, l_kind=step.l_kind, t=step.t)
        elif isinstance(step, steps.Microaggregate):
            keys, sensitive, target = [*step.columns, *step.within], [], Target(k=step.k)
        else:
            continue
        risk = class_risk(released, keys, sensitive, units, recipe.released_weight())
        source = f"step {position + 1} ({step.method})"
        yield from check_target(target, keys, risk, risk.match_rate, source)
        if isinstance(step, steps.SuppressToRisk):
            yield Guarantee(
                source=source,
                columns=keys,
                measure="individual_risk",
                stated=step.risk,
                reached=risk.max_risk,
                met=risk.max_risk <= step.risk + ROUNDING,
            )


def check_target(
    target: Target, keys: list[str], classes: ClassRisk, risk: float, source: str = "target"
) -> list[Guarantee]:
    measured: list[tuple[str, list[str], float | None, float]] = [
        ("k", keys, target.k, classes.k),
        ("risk", keys, target.risk, risk),
    ]
    for name, found in classes.sensitive.items():
        diversity = found.entropy_l if target.l_kind == "entropy" else found.distinct_l
        measured += [("l", [name], target.l, diversity), ("t", [name], target.t, found.t)]
    return [
        Guarantee(
            source=source,
            columns=columns,
            measure=measure,
            stated=stated,
            reached=reached,
            met=reached >= stated if measure in ("k", "l") else reached <= stated + ROUNDING,
        )
        for measure, columns, stated, reached in measured
        if stated is not None
    ]


def _loss(draft: Draft, name: str) -> ColumnLoss:
    true, released = draft.truth[name], draft.table[name]
    kept = draft.table.num_rows / (draft.table.num_rows + draft.dropped_rows)
    label_losses = draft.label_losses.get(name)
    suppressed = 0
    if label_losses is not None and pa.types.is_string(released.type):
        suppressed = pc.sum(pc.equal(released, SUPPRESSED), min_count=0).as_py()
    is_amount = is_ordered(true) and name not in draft.source.description.codes
    if is_amount and is_ordered(released) and (label_losses is None or true != released):
        before, after = (to_numbers(side).clip(-1e100, 1e100)[:, None] for side in (true, released))
        gaps = np.square(standardise(after, before) - standardise(before))
        errors = np.where(np.isnan(before) != np.isnan(after), 1, np.nan_to_num(gaps))
        loss, measure = errors.sum() / max(np.count_nonzero(~np.isnan(before)), 1), "squared_error"
    else:
        differs = to_text(true).fill_null(""), to_text(released).fill_null("")
        changed = np.array(pc.not_equal(*differs))
        loss = np.maximum(changed, 0 if label_losses is None else label_losses).mean()
        measure = "changed" if label_losses is None else "generalisation"
    return ColumnLoss(
        name=name, loss=1 - kept + kept * min(1.0, loss), measure=measure, suppressed=suppressed
    )
