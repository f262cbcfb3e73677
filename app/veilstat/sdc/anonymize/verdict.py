"""The verdict on an anonymised file, which is also that on a search's candidate."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from veilstat.core.coding import Coded, code_column
from veilstat.core.equivalence import equivalence_classes, groups_of
from veilstat.core.reports.formats import count, number, percent
from veilstat.core.verdict import Tone
from veilstat.sdc.anonymize.draft import Draft
from veilstat.sdc.anonymize.households import Grouping
from veilstat.sdc.anonymize.kanonymity.criteria import code_sensitive
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.schemas import Guarantee, RecipeAssessment, RecipeMeasures, TiedRows
from veilstat.sdc.anonymize.steps import Effect
from veilstat.sdc.risk.diversity import value_counts
from veilstat.sdc.risk.verdict import describe_unicity

_MOSTLY_LINKED = 0.5


def judge(
    recipe: Recipe, draft: Draft, found: RecipeMeasures, groupings: list[Grouping]
) -> RecipeAssessment:
    """Green only if a target is met, no identifier is left and no sensitive value is given away."""
    dangers, cautions = [*_dangers(recipe, found)], [*_cautions(recipe, draft, found, groupings)]
    tone: Tone = "danger" if dangers else "caution" if cautions else "good"
    headline, *findings = [
        *dangers,
        *cautions,
        *_achievements(found),
        *_scope(recipe, draft, found, groupings),
    ]
    return RecipeAssessment(
        **dict(found), verdict=headline, tone=tone, findings=findings, warnings=dangers + cautions
    )


def people_disclosed(recipe: Recipe, draft: Draft, released: pa.Table) -> dict[str, int]:
    """By sensitive column, those in a class with one value. An empty cell gives nothing away.

    An intruder cannot place a person by a column that was randomised, so those form no classes.
    """
    randomised = recipe.randomised()
    keys = [name for name in recipe.key_columns() if name in released.column_names]
    classes = equivalence_classes(
        [groups_of(released, [name for name in keys if name not in randomised])], draft.units
    )
    exempt = {*keys, *randomised, *recipe.changed(Effect.REPLACES)}
    disclosed = {}
    for name in [*recipe.sensitive_columns(), *draft.source.description.named("sensitive")]:
        if name in released.column_names and name not in exempt:
            values, blank = code_sensitive(released[name])
            is_uniform = value_counts(classes, values, blank).distinct_l() == 1
            exposed = is_uniform[classes.of_row.codes] & ~blank[values.codes]
            people = classes.units or Coded.apart(released.num_rows)
            disclosed[name] = int(np.count_nonzero(people.take(exposed).counts()))
    return disclosed


def describe_miss(missed: Guarantee) -> str:
    return (
        f"The result has {missed.measure} = {number(missed.reached)} on "
        f"{', '.join(map(repr, missed.columns))}"
        + (f", counting each {missed.counted_by!r} once" if missed.counted_by else "")
        + f", but the recipe's {missed.source} states {number(missed.stated)}"
    )


def _dangers(recipe: Recipe, found: RecipeMeasures) -> Iterator[str]:
    if any(step.method in ("decrypt", "unshuffle") for step in recipe.steps):
        yield "This recipe restores original values. The file is as sensitive as the dataset was."
    for name in found.identifiers_left:
        yield f"{name!r} is released unchanged, and is a direct identifier."
    yield from (f"{describe_miss(one)}." for one in found.guarantees if not one.met)
    if found.linkage and found.linkage.rate > _MOSTLY_LINKED and found.k == 1:
        yield "Most records can still be linked to their people."
    if not _states_risk(found):
        yield from _uniques(found)
    yield from (_describe_tie(one) for one in found.tied_rows if _is_exposed(one, found))
    for name, people in found.people_disclosed.items():
        if people:
            yield (
                f"For {found.counted.of(people)}, their class has only one value of {name!r}, "
                "which gives it away. State an l."
            )


def _is_exposed(tie: TiedRows, found: RecipeMeasures) -> bool:
    """A k allows nobody to be singled out, and a risk allows that share."""
    allowed = [one.stated for one in found.guarantees if one.measure.endswith("risk")]
    return tie.singled_out[-1] > min(allowed, default=0)


def _describe_tie(tie: TiedRows) -> str:
    return (
        f"{tie.column!r} ties rows together, and k holds only for single rows: "
        f"{describe_unicity(tie, 'row')} of its values. Leave it out, or coarsen the rows."
    )


def _uniques(found: RecipeMeasures) -> Iterator[str]:
    if found.risk_after and not found.linkage and (uniques := found.risk_after.sample_uniques):
        verb = "is" if uniques == 1 else "are"
        yield f"{found.counted.of(uniques)} {verb} still alone with their quasi-identifiers."


def _states_risk(found: RecipeMeasures) -> bool:
    """Whoever states a risk in place of k accepts that some people are alone in the sample."""
    return any(one.measure.endswith("risk") for one in found.guarantees)


def _cautions(
    recipe: Recipe, draft: Draft, found: RecipeMeasures, groupings: list[Grouping]
) -> Iterator[str]:
    household = draft.source.description.household
    if found.k is None:
        yield (
            "The risk was not measured. Replacing identifiers does not make records anonymous: "
            "name the quasi_identifiers."
        )
    if _states_risk(found) and all(one.measure != "individual_risk" for one in found.guarantees):
        yield from _uniques(found)
    yield from draft.warnings
    if household in recipe.released() and household not in draft.written:
        yield (
            f"{household!r} keeps its real numbers, which lead back to the source and can show "
            "where a household lives. Name it as `household`, not in `keep`, for new ones."
        )
    ties = {one.column: None for one in groupings if one.column != household} | {
        one.column: one for one in found.tied_rows
    }
    for name, tie in ties.items() if found.k is not None else ():
        if tie is None or not tie.singled_out[-1]:
            yield (
                f"{name!r} ties rows together, and several rows can single somebody out "
                "where one cannot. The risk figures are for single rows."
            )
        elif not _is_exposed(tie, found):
            yield _describe_tie(tie)
    if found.k is not None and not recipe.quasi_identifiers:
        yield from _unmeasured(recipe, draft)
    if found.k is not None and not found.guarantees:
        yield "The recipe states no target, so nothing says that its risk is acceptable."


def _unmeasured(recipe: Recipe, draft: Draft) -> Iterator[str]:
    measured = {
        *recipe.key_columns(),
        *recipe.sensitive_columns(),
        *recipe.changed(Effect.REPLACES),
    }
    unmeasured = recipe.released() - measured
    if names := [n for n in draft.source.description.named("quasi_identifier") if n in unmeasured]:
        yield (
            f"An intruder may also know {', '.join(map(repr, names))}, which the figures leave out "
            "of the quasi_identifiers."
        )


def _achievements(found: RecipeMeasures) -> Iterator[str]:
    if found.k and found.k > 1:
        others = count(found.k - 1, "other")
        yield f"{found.counted.all_share} quasi-identifiers with at least {others}."
    elif found.linkage:
        yield f"An intruder would link {percent(found.linkage.rate)} of the records correctly."
    elif found.risk_after:
        yield f"{percent(found.risk)} are re-identified by one who knows them to be in the file."
    if (homes := found.households) and homes.k > 1:
        yield (
            f"Every household shares its {', '.join(homes.columns)} with at least "
            f"{count(homes.k - 1, 'other')}."
        )


def _scope(
    recipe: Recipe, draft: Draft, found: RecipeMeasures, groupings: list[Grouping]
) -> Iterator[str]:
    if found.quasi_identifiers:
        yield f"The quasi-identifiers are {', '.join(found.quasi_identifiers)}."
    if any(one.measure == "individual_risk" for one in found.guarantees):
        yield from _uniques(found)
    if recipe.quasi_identifiers:
        yield from _unmeasured(recipe, draft)
    keys = [name for name in found.quasi_identifiers if name in recipe.released()]
    for one in groupings:
        if keys and one.is_released and one.column == draft.source.description.household:
            groups = one.of_row(draft)
            yield (
                "This holds against an intruder who knows one member of a household. To one who "
                f"knows them all, {_unique_groups(groups, groups_of(draft.table, keys)):,} of the "
                f"{count(groups.size, 'household')} are unique."
            )


def _unique_groups(groups: Coded, classes: Coded) -> int:
    """Random numbers for the members' classes add up to the same only for the same members."""
    totals = np.zeros(groups.size, np.int64)
    numbers = np.random.default_rng(0).integers(2**63, size=classes.size)
    np.add.at(totals, groups.codes, numbers[classes.codes])
    return int(np.count_nonzero(code_column(pa.array(totals)).counts() == 1))
