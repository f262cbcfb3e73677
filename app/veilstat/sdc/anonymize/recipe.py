"""A recipe: steps in order, the columns to pass through, and the risk that it must not exceed."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.core.models import DatasetRequest, Name, RequestBody
from veilstat.sdc.anonymize import steps as methods
from veilstat.sdc.anonymize.steps import ColumnNames, DiversityCriterion, Effect, GroupSize, Step
from veilstat.sdc.files.schemas import ExportFormat

SHUFFLE_ID = "shuffle_id"
RECORD_ID = "record_id"
NEW_WEIGHT = "sampling_weight"
TOKENS_FILE = "private-tokens.csv"
EXACT_TOKENS_FILE = "private-tokens.parquet"


class Target(DiversityCriterion):
    """Every part that is given must hold."""

    k: GroupSize | None = None
    """The fewest people who may share their quasi-identifiers."""
    risk: float | None = Field(None, gt=0, le=1)
    """The greatest share re-identified by an intruder who knows who is in the file."""


class RecipeOptions(RequestBody):
    keep: ColumnNames = Field(default_factory=list)
    """Columns to release unchanged. Those that neither this nor a step names are left out."""
    quasi_identifiers: ColumnNames | None = Field(None, min_length=1)
    """The columns on which risk is measured. By default, those that the steps protect."""
    sensitive: ColumnNames = Field(default_factory=list)
    """Columns to report l and t for, besides those that the steps name."""
    weight: str | None = None
    """The column of sampling weights, which is released. By default the description's."""
    household: str | None = None
    """The column of household ids, which is released with new numbers."""
    target: Target | None = None
    """The job fails, and yields no file, if the written file misses this."""
    accept_miss: bool = False
    """Make the file even if it misses the target. The miss is then its verdict."""
    utility: Literal["summary", "full"] = "summary"
    """`full` adds the whole utility report, with its plots and classifier."""
    formats: list[ExportFormat] = Field(default_factory=list, max_length=5)
    """Formats to write besides CSV. They have types and labels, and missing values for `*`."""


class Recipe(RecipeOptions):
    steps: list[Step] = Field(min_length=1, max_length=50)
    """The methods, which are applied in this order."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for position, step in enumerate(self.steps):
            later = self.steps[position + 1 :]
            if isinstance(step, methods.Decompose) and later:
                raise ValueError("decompose must be the last step")
            if isinstance(step, methods.Shuffle) and step.method == "shuffle" and step.key:
                _check_reversible(step, later)
            if isinstance(step, methods.AddNoise):
                _check_totals_stay(step, later)
            if isinstance(step, methods.Remove):
                wanted = {*self.keep, *(name for other in later for name in _named(other))}
                if both := sorted(wanted & {*step.columns}):
                    raise ValueError(f"{both[0]!r} is removed, but kept or used by a later step")
        return self

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        if self.weight is not None and self.weight == self.household:
            raise ValueError("weight and household must be different columns")
        if not self.released():
            raise ValueError("no column would be released; list some in keep")
        if self.target and not self.key_columns():
            raise ValueError("a target needs quasi_identifiers")
        if (
            self.target
            and (self.target.l or self.target.t is not None)
            and not self.sensitive_columns()
        ):
            raise ValueError("a target's l and t need sensitive columns")
        return self

    def changed(self, *effects: Effect) -> list[str]:
        steps = [step for step in self.steps if step.effect in effects]
        return [*dict.fromkeys(name for step in steps for name in step.changed())]

    def randomised(self) -> set[str]:
        """The columns by whose true values an intruder cannot place a person."""
        return {
            name
            for step in self.steps
            if step.effect is Effect.PERTURBS and not isinstance(step, methods.Microaggregate)
            for name in step.changed()
        }

    def removed(self) -> set[str]:
        return {name for s in self.steps if isinstance(s, methods.Remove) for name in s.columns}

    def kept(self) -> set[str]:
        """The columns whose real values are asked for: kept, set apart or restored."""
        apart = (s.consulted() for s in self.steps if isinstance(s, methods.Decompose))
        restored = (s.changed() for s in self.steps if s.method == "unshuffle")
        return set(self.keep).union(*apart, *restored)

    def promises_k(self) -> bool:
        return any(isinstance(s, methods.ReachK | methods.Microaggregate) for s in self.steps)

    def released(self) -> set[str]:
        named = {name for step in self.steps for name in _named(step)}
        named |= {name for name in (self.weight, self.household) if name is not None}
        return {*self.keep, *named} - self.removed()

    def key_columns(self) -> list[str]:
        """The quasi-identifiers."""
        if self.quasi_identifiers:
            return self.quasi_identifiers
        grouped, others = [], self.changed(Effect.COARSENS, Effect.PERTURBS)
        for step in self.steps:
            if isinstance(
                step, methods.ReachK | methods.Generalize | methods.Recode | methods.MergeCategories
            ):
                grouped += step.columns
            elif isinstance(step, methods.Microaggregate):
                grouped += [*step.columns, *step.within]
            elif isinstance(step, methods.SwapRecords):
                others += step.quasi_identifiers
        return [*dict.fromkeys(grouped if self.promises_k() else others)]

    def sensitive_columns(self) -> list[str]:
        named = [
            n for step in self.steps if isinstance(step, methods.ReachK) for n in step.sensitive
        ]
        return [*dict.fromkeys([*named, *self.sensitive])]

    def households(self) -> list[str]:
        steps = [s for s in self.steps if isinstance(s, methods.Sample | methods.SwapRecords)]
        names = (self.household, *(step.household for step in steps))
        return [*dict.fromkeys(name for name in names if name is not None)]

    def levels_weights(self) -> bool:
        """Whether each released weight becomes the mean of its class."""
        states_k = self.promises_k() or bool(self.target and self.target.k)
        exact = {*self.keep, *self.key_columns()}
        weight = self.released_weight()
        return states_k and weight in self.released() - exact

    def added(self, present: Sequence[str]) -> list[str]:
        """The released columns that the steps make."""
        made: list[str | None] = []
        for step in self.steps:
            if isinstance(step, methods.Sample):
                made.append(step.weight or self.released_weight())
            elif isinstance(step, methods.Shuffle) and step.method == "shuffle" and step.key:
                made.append(SHUFFLE_ID)
            elif isinstance(step, methods.Decompose):
                made.append(RECORD_ID)
        absent = self.removed() | ({*present} & self.released())
        return [name for name in dict.fromkeys(made) if name and name not in absent]

    def released_weight(self) -> str | None:
        for step in self.steps:
            if isinstance(step, methods.Sample):
                return step.weight or self.weight or NEW_WEIGHT
        return self.weight

    def _adds_weight(self) -> bool:
        given = [step.weight for step in self.steps if isinstance(step, methods.Sample)]
        return self.weight is None and given[0] is None

    def key_uses(self) -> Iterator[tuple[str, bool]]:
        """The name of each key that is needed, and whether it must exist already."""
        for step in self.steps:
            if (
                isinstance(step, methods.Pseudonymize | methods.Encrypt | methods.Shuffle)
                and step.key
            ):
                yield step.key, step.method in ("decrypt", "unshuffle")

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each column that is read from the dataset, after the field that names it."""
        added: set[str] = set()
        for position, step in enumerate(self.steps):
            names = [*_named(step), *([SHUFFLE_ID] if step.method == "unshuffle" else [])]
            yield from ((f"steps.{position}", name) for name in names if name not in added)
            if isinstance(step, methods.Sample) and self._adds_weight():
                added.add(NEW_WEIGHT)
            elif isinstance(step, methods.Shuffle) and step.method == "shuffle" and step.key:
                added.add(SHUFFLE_ID)
        for field in ("keep", "quasi_identifiers", "sensitive"):
            yield from ((field, name) for name in getattr(self, field) or () if name not in added)
        for field in ("weight", "household"):
            if (name := getattr(self, field)) is not None:
                yield field, name

    def check(self, columns: Sequence[Column]) -> None:
        """Refuse what can be seen to be wrong without reading the rows."""
        types = {
            name: find_column(columns, name, field=field).type
            for field, name in self.named_columns()
        }
        for position, step in enumerate(self.steps):
            if isinstance(step, methods.ReachK):
                check_key_count(step.columns, f"steps.{position}.columns")
            for name in step.changed() if step.needs_numbers else ():
                if (kind := types.get(name)) and not kind.is_numeric:
                    raise InvalidRequest(
                        f"{step.method} needs numbers, but {name!r} is of type {kind}. "
                        "Use generalize, suppress or pram for it.",
                        field=f"steps.{position}.columns",
                    )


def check_key_count(keys: Sequence[str], field: str) -> None:
    if len(keys) > methods.MAX_KEY_COLUMNS:
        raise InvalidRequest(
            f"There are {len(keys)} quasi-identifiers, and the limit is "
            f"{methods.MAX_KEY_COLUMNS}. Name only those that an intruder could know.",
            field=field,
        )


def _check_totals_stay(noise: methods.AddNoise, later: Sequence[Step]) -> None:
    fixed = {*(noise.totals or ())} - {*noise.columns}
    for step in later:
        if both := sorted(fixed & {*step.changed()}):
            raise ValueError(
                f"the parts of {both[0]!r} would still add up to what it was before {step.method}; "
                "put add_noise later"
            )


def _named(step: Step) -> list[str]:
    return [*step.changed(), *step.consulted()]


def _check_reversible(shuffle: methods.Shuffle, later: Sequence[Step]) -> None:
    for step in later:
        drops_rows = isinstance(step, methods.Sample | methods.TrimTrips) or (
            isinstance(step, methods.KAnonymize) and step.max_dropped
        )
        if drops_rows or {*step.changed()} & {*shuffle.within}:
            raise ValueError(
                f"a keyed shuffle could not be undone after {step.method}, which changes its rows "
                "or groups; put the shuffle later"
            )


class AnonymizeRequest(RecipeOptions, DatasetRequest):
    """A recipe, or the name of a saved one."""

    steps: list[Step] = Field(default_factory=list, max_length=50)
    """The methods, which are applied in this order."""
    recipe: Name | None = None
    """In place of `steps`: a saved recipe. Other fields that are given replace its own."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.steps) == (self.recipe is not None):
            raise ValueError("give either steps or the name of a saved recipe")
        return self
