"""A fitted model of a population, from which people are drawn in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, cross_tabulate, table_cells
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.calibration import Margins, exchange
from veilstat.sdc.synthesis.chain import Chain, Progress, fit_chain
from veilstat.sdc.synthesis.draws import BATCH_ROWS, round_together
from veilstat.sdc.synthesis.households import Layout, Structure
from veilstat.sdc.synthesis.rules import BoundRule, bind_rules, check_labels
from veilstat.sdc.synthesis.schemas import Model, ModelRequest
from veilstat.sdc.synthesis.survey import HouseholdSample, Survey
from veilstat.sdc.synthesis.variables import Frame

LEAST_MEMBERS = 3
"""Smaller households match real ones by chance so often that a match tells nothing."""
_COMMON = 3
_MAX_DECOYS = 50_000
_REDRAWS = 40
_REDRAWS_FOR_RELATIONS = 8
_BATCH_CELLS = 20_000_000
_SPARE_SHARE = 0.25
_LEAST_SPARES = 10


@dataclass(frozen=True)
class RareHouseholds:
    """Keeps rare real households from being drawn again, member for member."""

    columns: list[str]
    signatures: Integers

    @classmethod
    def find(cls, survey: Survey, chain: Chain, rng: np.random.Generator) -> Self:
        """The rare ones by stratum, age and sex, or by every column where age is unknown.

        As many decoys are drawn from the model, so that a gap in a large population is no proof
        of a real household.
        """
        layout = survey.sample.layout
        large = np.flatnonzero(layout.sizes >= LEAST_MEMBERS)
        if not len(large):
            return cls([], large)
        drawn = list(survey.columns)
        if survey.roles.age in survey.member_columns:
            drawn = survey.member_columns
        columns = [name for name in survey.columns if name in (survey.stratum.name, *drawn)]
        real = layout.signatures([survey.columns[name].cells.levels for name in columns])[large]
        signatures, counts = np.unique(real, return_counts=True)

        some = rng.permutation(large)[:_MAX_DECOYS]
        decoy_layout = Layout(layout.sizes[some])
        frame = chain.until(drawn).draw(survey.strata[some], decoy_layout, rng)
        decoys = decoy_layout.signatures([frame[name].levels for name in columns])
        return cls(
            columns, np.setdiff1d(np.append(signatures, decoys), signatures[counts >= _COMMON])
        )

    def matches(self, frame: Frame, layout: Layout) -> Flags:
        if not len(self.signatures):
            return np.zeros(len(layout.sizes), dtype=np.bool_)
        return np.isin(
            layout.signatures([frame[name].levels for name in self.columns]), self.signatures
        )


@dataclass(frozen=True)
class Batch:
    """A random part of the population, with each kind of household in proportion."""

    sample: HouseholdSample
    margins: Floats
    """Its count of people in each declared margin."""
    frame: Frame


@dataclass(frozen=True)
class Population:
    survey: Survey
    household: str | None
    chain: Chain
    structure: Structure
    weights: Floats
    """Of the real rows, after calibration."""
    rules: list[BoundRule]
    margins: Margins
    rare: RareHouseholds

    @classmethod
    def fit(
        cls,
        survey: Survey,
        request: ModelRequest,
        method: Model,
        rng: np.random.Generator,
        progress: Progress = lambda _: None,
    ) -> Self:
        layout, weights = survey.sample.layout, survey.sample.weights
        rules = bind_rules(request.rules, survey.variables)
        check_labels(rules, survey.variables)
        margins = Margins.bind(request.margins, survey.variables)
        if request.margins:
            factors = margins.rake(survey.frame, layout, layout.sum(weights) / layout.sizes)
            weights = weights * factors[layout.of_row]
        structure = Structure.estimate(
            survey.strata, layout.sizes, layout.sum(weights) / layout.sizes
        )
        chain = fit_chain(survey, request, method, rules, weights, rng, progress)
        rare = RareHouseholds.find(survey, chain, rng)
        return cls(survey, request.household, chain, structure, weights, rules, margins, rare)

    def batches(self, people: int, rng: np.random.Generator) -> Iterator[Batch]:
        remaining = self.structure.counts(people, rng)
        targets = self._targets() / self.structure.people
        achieved = np.zeros(len(targets))
        made_people = made_households = 0
        most = min(BATCH_ROWS, _BATCH_CELLS // len(self.survey.columns))
        for batches_left in range(-(-people // most), 0, -1):
            counts = np.minimum(round_together(remaining / batches_left, rng), remaining)
            counts = remaining if batches_left == 1 else counts
            remaining = remaining - counts
            if not counts.any():
                continue
            due = targets * (made_people + counts @ self.structure.sizes) - achieved
            frame, layout, counted = self._households(counts, due, rng)
            if not len(layout.sizes):
                continue
            table = self._table(frame, layout, made_people, made_households)
            achieved += counted
            made_people += table.num_rows
            made_households += len(layout.sizes)
            sample = HouseholdSample(table, layout, np.ones(table.num_rows))
            yield Batch(sample, counted[: len(self.margins.counts)], frame)

    def _households(
        self, counts: Integers, targets: Floats, rng: np.random.Generator
    ) -> tuple[Frame, Layout, Floats]:
        """That many households of each kind, in random order, and their counts in the margins."""
        spares = (counts > 0) * (_LEAST_SPARES + (_SPARE_SHARE * counts).astype(np.int64))
        every = np.arange(len(counts))
        kinds = np.append(np.repeat(every, counts), np.repeat(every, spares * bool(len(targets))))
        layout = Layout(self.structure.sizes[kinds])
        frame, sound = self._draw(self.structure.strata[kinds], layout, rng)
        chosen = (np.arange(len(kinds)) < counts.sum()) & sound
        counted = np.zeros(0)
        if len(targets):
            members = self._members(frame, layout)
            chosen[sound] = exchange(members[sound], kinds[sound], chosen[sound], targets, rng)
            counted = members.T @ chosen
        layout, rows = layout.select(rng.permutation(np.flatnonzero(chosen)))
        return {name: cells.take(rows) for name, cells in frame.items()}, layout, counted

    def _draw(
        self, strata: Integers, layout: Layout, rng: np.random.Generator
    ) -> tuple[Frame, Flags]:
        """Households are drawn again while they break a rule or match a rare real one.

        Those that still match are flagged as unsound. A found relation gets fewer tries, and
        never fails the job.
        """
        frame = self.chain.draw(strata, layout, rng)
        again = np.flatnonzero(self._faulty(frame, layout, 0))
        for attempt in range(_REDRAWS):
            if attempt == _REDRAWS_FOR_RELATIONS:
                again = np.flatnonzero(self._faulty(frame, layout, attempt))
            if not len(again):
                break
            # The last few get several tries at once, as each round has a fixed cost.
            tries = np.repeat(again, np.clip(2_000 // layout.sizes[again].sum(), 1, 50))
            tried = Layout(layout.sizes[tries])
            redrawn = self.chain.draw(strata[tries], tried, rng)
            passed = np.flatnonzero(~self._faulty(redrawn, tried, attempt))
            mended, first = np.unique(tries[passed], return_index=True)
            rows, sources = layout.select(mended)[1], tried.select(passed[first])[1]
            for name, cells in frame.items():
                cells.put(rows, redrawn[name].take(sources))
            again = np.setdiff1d(again, mended)
        for rule in self.rules if len(again) else []:
            if not rule.holds(frame).all():
                raise InvalidRequest(
                    f"The rule `{rule}` could not be kept in every row. Check it against the other "
                    "rules, and against the values that the data have.",
                    field="rules",
                )
        return frame, ~np.isin(np.arange(len(strata)), again)

    def _faulty(self, frame: Frame, layout: Layout, attempt: int) -> Flags:
        faulty = self.rare.matches(frame, layout)
        if attempt < _REDRAWS_FOR_RELATIONS:
            faulty[layout.of_row[self.chain.implausible(frame, layout)]] = True
        for rule in self.rules:
            faulty[layout.of_row[~rule.holds(frame)]] = True
        return faulty

    def _targets(self) -> Floats:
        """The declared margins or, without any, the weighted totals by stratum and sex."""
        if self.margins.cells:
            return self.margins.counts
        if (cells := self._stratum_and_sex(self.survey.frame)) is None:
            return np.zeros(0)
        return cross_tabulate([cells], self.weights)

    def _members(self, frame: Frame, layout: Layout) -> csr_array:
        if self.margins.cells or (cells := self._stratum_and_sex(frame)) is None:
            return self.margins.members(frame, layout)
        entries = np.ones(len(layout.of_row)), (layout.of_row, cells.codes)
        return csr_array(entries, shape=(len(layout.sizes), cells.size))

    def _stratum_and_sex(self, frame: Frame) -> Coded | None:
        stratum, sex = self.survey.stratum, self.survey.roles.sex
        if sex is None or stratum.size == 1:
            return None
        variables = stratum, self.survey.variables[sex]
        return table_cells([Coded(frame[one.name].levels, one.size) for one in variables])

    def _table(self, frame: Frame, layout: Layout, people: int, households: int) -> pa.Table:
        """`people` and `households` came before this batch, and serial numbers go on from them."""
        variables, columns = self.survey.variables, {}
        for name in self.survey.roles.output:
            if name in variables:
                columns[name] = variables[name].decode(frame[name])
            elif name == self.household or name in self.survey.shared:
                columns[name] = pa.array(households + 1 + layout.of_row)
            else:
                columns[name] = pa.array(people + 1 + np.arange(len(layout.of_row)))
        return pa.table(columns)
