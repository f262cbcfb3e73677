"""The real table, made ready for fitting: sorted into households, weighted and coded."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import to_weights
from veilstat.core.description import KnownColumns
from veilstat.core.equivalence import households_of
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.constraints import Constraint
from veilstat.sdc.synthesis.encoding import MAX_CATEGORIES, Encoded, Encoder, encode_component
from veilstat.sdc.synthesis.households import Layout
from veilstat.sdc.synthesis.roles import Roles, assign_roles
from veilstat.sdc.synthesis.schemas import ModelRequest, RelationKind
from veilstat.sdc.synthesis.variables import Frame, Variable, to_amounts

MIN_HOUSEHOLDS = 20
MAX_HOUSEHOLD_SIZE = 10_000


@dataclass(frozen=True)
class HouseholdSample:
    """Real rows by household, with their weights."""

    table: pa.Table
    layout: Layout
    weights: Floats

    @property
    def households(self) -> Coded:
        return Coded(self.layout.of_row, len(self.layout.sizes))

    def select(self, households: Integers) -> Self:
        layout, rows = self.layout.select(households)
        return type(self)(self.table.take(rows), layout, self.weights[rows])

    def split(self, share: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """The households that are kept, weighted to stand for all, and those held out."""
        order = rng.permutation(len(self.layout.sizes))
        held = max(1, round(share * len(order)))
        kept = self.select(np.sort(order[held:]))
        weights = kept.weights * self.weights.sum() / kept.weights.sum()
        return type(self)(kept.table, kept.layout, weights), self.select(np.sort(order[:held]))


@dataclass(frozen=True)
class Relation:
    """Something that the real rows show, and the constraints that keep it."""

    name: str
    kind: RelationKind
    columns: list[str]
    statement: str
    constraints: list[Constraint]
    """The first is the relation itself, and any others help to keep it."""
    kept: bool


@dataclass(frozen=True)
class Survey:
    sample: HouseholdSample
    roles: Roles
    columns: dict[str, Encoded]
    """Those that models draw, and the stratum."""
    components: dict[str, Encoded]
    stratum: Variable
    strata: Integers
    """Each household's level of the stratum."""
    relations: list[Relation] = field(default_factory=list)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {name: column.variable for name, column in (self.columns | self.components).items()}

    @cached_property
    def frame(self) -> Frame:
        return {name: column.cells for name, column in (self.columns | self.components).items()}

    @cached_property
    def computed(self) -> set[str]:
        formulas = (each for each in self.relations if each.kept and each.kind == "formula")
        return {formula.columns[0] for formula in formulas}

    @property
    def member_columns(self) -> list[str]:
        """Age and sex, as far as they are known."""
        names = dict.fromkeys((self.roles.age, self.roles.sex))
        return [name for name in names if name in self.columns and name != self.stratum.name]

    @cached_property
    def shared(self) -> set[str]:
        """The columns that are the same for all members of every household."""
        layout, table = self.sample.layout, self.sample.table
        names = self.roles.output if layout.has_families else []
        return {name for name in names if layout.is_constant(code_column(table[name]).codes)}


def arrange(
    table: pa.Table, request: ModelRequest, known: KnownColumns | None = None
) -> tuple[HouseholdSample, Roles]:
    """Group the rows by household: the head first, if a column marks one, then by falling age."""
    households = households_of(table, request.household)
    weights = to_weights(table, request.weight)
    roles = assign_roles(table, request, households, known or KnownColumns())
    sample = HouseholdSample(table, Layout(households.counts()), weights)
    if request.household is not None:
        ages = to_amounts(table[roles.age]) if roles.age else np.zeros(len(weights))
        heads = _heads(table.select(roles.modelled), households)
        order = np.lexsort((-ages, ~heads, households.codes))
        sample = HouseholdSample(table.take(order), sample.layout, weights[order])
    if not weights.all():
        sample = sample.select(np.flatnonzero(sample.layout.sum(sample.weights)))
        sample = HouseholdSample(sample.table, sample.layout, np.maximum(sample.weights, 1e-9))
    _check_households(sample, request)
    return sample, roles


def encode(
    sample: HouseholdSample, roles: Roles, request: ModelRequest, rng: np.random.Generator
) -> Survey:
    encoder = Encoder(sample.households, sample.weights, rng)
    categorical = {request.stratum, *request.categorical}
    parts = {total.total: sample.table.select(total.components) for total in request.totals}
    components = {
        name: encode_component(name, table)
        for table in parts.values()
        for name in table.column_names
    }
    columns = {
        name: encoder.encode(
            name, sample.table[name], categorical=name in categorical, parts=parts.get(name)
        )
        for name in roles.modelled
        if name not in components
    }
    if request.stratum is None:
        stratum = Variable("\0stratum", pa.array([0]), np.arange(1), ordered=False)
        strata: Integers = np.zeros(len(sample.layout.sizes), dtype=np.int32)
    else:
        stratum = columns[request.stratum].variable
        if stratum.size > MAX_CATEGORIES:
            raise InvalidRequest(
                f"Column {stratum.name!r} has {stratum.size:,} categories, and the limit for a "
                f"stratum is {MAX_CATEGORIES:,}. Choose a coarser one.",
                field="stratum",
            )
        strata = columns[request.stratum].cells.levels[sample.layout.heads]
    return Survey(sample, roles, columns, components, stratum, strata)


def _heads(table: pa.Table, households: Coded) -> Flags:
    """The rows with a value, such as "head", that one member of nearly every household has."""
    for column in table.columns:
        coded = code_column(column)
        for code in np.flatnonzero(
            np.abs(coded.counts() - households.size) <= households.size / 50
        ):
            marked: Flags = coded.codes == code
            if np.mean(households.take(marked).counts() == 1) >= 0.98:
                return marked
    return np.zeros(table.num_rows, dtype=np.bool_)


def _check_households(sample: HouseholdSample, request: ModelRequest) -> None:
    sizes = sample.layout.sizes
    if len(sizes) < MIN_HOUSEHOLDS:
        unit = "rows" if request.household is None else "households"
        raise InvalidRequest(
            f"Synthesis needs at least {MIN_HOUSEHOLDS} {unit} with a weight above 0, and the "
            f"table has {len(sizes)}. A model of so few would give them away."
        )
    if sizes.max() > MAX_HOUSEHOLD_SIZE:
        raise InvalidRequest(
            f"One value of {request.household!r} has {sizes.max():,} rows, and the limit for a "
            f"household is {MAX_HOUSEHOLD_SIZE:,}. Check that this column identifies households.",
            field="household",
        )
    stratum = request.stratum
    if stratum and not sample.layout.is_constant(code_column(sample.table[stratum]).codes):
        raise InvalidRequest(
            f"Members of one household differ in {stratum!r}. Choose a stratum that they share. If "
            f"the numbers in {request.household!r} start again in each stratum, make them unique.",
            field="stratum",
        )
