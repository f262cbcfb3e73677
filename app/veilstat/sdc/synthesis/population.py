"""A fitted model of a population, from which people are drawn in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, find

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.coding import Coded, cross_tabulate, table_cells
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.synthesis.areas import AreaFiller
from veilstat.sdc.synthesis.calibration import SPARE, alike, exchange
from veilstat.sdc.synthesis.census import Census
from veilstat.sdc.synthesis.chain import Chain, Progress, fit_chain
from veilstat.sdc.synthesis.draws import BATCH_ROWS, round_together
from veilstat.sdc.synthesis.households import Layout, Structure
from veilstat.sdc.synthesis.margins import ROUNDING, Areas
from veilstat.sdc.synthesis.rules import BoundRule, bind_rules, check_labels
from veilstat.sdc.synthesis.schemas import Model, ModelRequest
from veilstat.sdc.synthesis.survey import HouseholdSample, Survey
from veilstat.sdc.synthesis.variables import CodedCells, Frame

LEAST_MEMBERS = 3
"""Smaller households match real ones by chance so often that a match tells nothing."""
_COMMON = 3
_MAX_DECOYS = 50_000
_REDRAWS = 40
_REDRAWS_FOR_RELATIONS = 8
_BATCH_CELLS = 20_000_000
_SPARE_SHARE = 0.25
_AREA_TOP_UPS, _MOST_MENDED = 2, 10
_TOP_UPS, _TOP_UP_HOUSEHOLDS = 3, 20_000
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
    """Its count in each cell of the margins: those of the whole population, then of each area."""
    frame: Frame


@dataclass(frozen=True)
class HouseholdPool:
    """The households that were drawn for a batch, of which some are spare."""

    frame: Frame
    layout: Layout
    kinds: Integers
    places: Integers
    """Each one's area, which is 0 if there are no areas, or `SPARE`."""

    @property
    def placed(self) -> Flags:
        placed: Flags = self.places != SPARE
        return placed

    def select(self, households: Integers) -> Self:
        layout, rows = self.layout.select(households)
        frame = {name: cells.take(rows) for name, cells in self.frame.items()}
        return type(self)(frame, layout, self.kinds[households], self.places[households])

    def joined(self, other: Self) -> Self:
        frame = {
            name: CodedCells(
                np.append(cells.levels, other.frame[name].levels),
                np.append(cells.numbers, other.frame[name].numbers),
            )
            for name, cells in self.frame.items()
        }
        layout = Layout(np.append(self.layout.sizes, other.layout.sizes))
        kinds, places = np.append(self.kinds, other.kinds), np.append(self.places, other.places)
        return type(self)(frame, layout, kinds, places)


@dataclass(frozen=True)
class Population:
    survey: Survey
    household: str | None
    chain: Chain
    structure: Structure
    weights: Floats
    """Of the real rows, after calibration."""
    rules: list[BoundRule]
    census: Census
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
        layout = survey.sample.layout
        rules = bind_rules(request.rules, survey.variables)
        check_labels(rules, survey.variables)
        census = Census.read(survey, request)
        weights = census.weights
        structure = Structure.estimate(
            survey.strata, layout.sizes, layout.sum(weights) / layout.sizes
        )
        chain = fit_chain(survey, request, method, rules, weights, rng, progress)
        rare = RareHouseholds.find(survey, chain, rng)
        return cls(survey, request.household, chain, structure, weights, rules, census, rare)

    def batches(self, people: int, rng: np.random.Generator) -> Iterator[Batch]:
        """Areas, if there are any, set the number of people themselves."""
        census, areas = self.census, self.census.areas
        due, achieved = np.zeros((2, len(self._targets())))
        made_people = made_households = 0
        for drawn, part in self._area_pools(areas, rng) if areas else self._pools(people, rng):
            if not drawn.placed.any():
                continue
            due += part
            pool = self._calibrated(drawn, due, achieved, rng) if len(due) else drawn
            pool = pool.select(rng.permutation(np.flatnonzero(pool.placed)))
            frame, layout = pool.frame, pool.layout
            table = self._table(frame, layout, made_people, made_households)
            counted = self._members(frame, layout).sum(axis=0)
            achieved += counted
            by_area = np.zeros(census.local.counts.shape)
            if areas:
                names = pa.array(areas.names).take(pool.places[layout.of_row])
                table = table.append_column(areas.column, names)
                homes, cells, members = find(
                    census.matcher.members(census.local.cells, frame, layout)
                )
                np.add.at(by_area, (pool.places[homes], cells), members)
            made_people += table.num_rows
            made_households += len(layout.sizes)
            sample = HouseholdSample(table, layout, np.ones(table.num_rows))
            yield Batch(sample, np.append(counted[: len(census.overall.cells)], by_area), frame)

    def _pools(
        self, people: int, rng: np.random.Generator
    ) -> Iterator[tuple[HouseholdPool, Floats]]:
        """Each batch's households, and its part of the targets."""
        remaining, targets = self.structure.counts(people, rng), self._targets()
        every = np.arange(len(remaining))
        for batches_left in range(-(-people // self._batch_rows), 0, -1):
            counts = np.minimum(round_together(remaining / batches_left, rng), remaining)
            counts = remaining if batches_left == 1 else counts
            remaining = remaining - counts
            if not counts.any():
                continue
            spares = (counts > 0) * (_LEAST_SPARES + (_SPARE_SHARE * counts).astype(np.int64))
            kinds = np.append(every.repeat(counts), every.repeat(spares * bool(len(targets))))
            pool = self._pool(kinds, rng, placed=counts.sum())
            yield pool, targets * (pool.layout.sizes @ pool.placed) / self.structure.people

    def _area_pools(
        self, areas: Areas, rng: np.random.Generator
    ) -> Iterator[tuple[HouseholdPool, Floats]]:
        census, targets, real = self.census, self._targets(), self.survey.sample.layout
        filler = AreaFiller(census, areas, self.structure, self._batch_rows, rng)
        weights, sampled = (
            real.sum(self.weights) / real.sizes,
            self._members(self.survey.frame, real),
        )
        whole = weights @ sampled
        for parts, shares in zip(filler.batches, filler.shares(), strict=True):
            pool = self._pool(np.arange(len(self.structure.sizes)).repeat(filler.pool(parts)), rng)
            members = census.matcher.members(census.local.cells, pool.frame, pool.layout)
            pool.places[:] = filler.fill(parts, pool.kinds, members, rng)
            pool = self._mended(pool, filler, parts, rng)
            # A batch of old areas is due more than its share of pensioners.
            usual = np.full(len(targets), np.average(shares, weights=weights))
            yield (
                pool,
                targets * np.divide(weights * shares @ sampled, whole, usual, where=whole > 0),
            )

    def _mended(
        self, pool: HouseholdPool, filler: AreaFiller, parts: Integers, rng: np.random.Generator
    ) -> HouseholdPool:
        """An unusual area needs households that are seldom drawn, so draw more of its kinds."""
        for _ in range(_AREA_TOP_UPS):
            if not len(missed := filler.missed(parts)[:_MOST_MENDED]):
                break
            wanted = pool.kinds[np.isin(pool.places, missed)]
            # Large households are the hardest to fit, and people living alone the easiest.
            times: Floats = np.clip(self.structure.sizes[wanted] - 1.0, 0.3, 6) ** 2
            times *= min(10, _TOP_UP_HOUSEHOLDS / max(times.sum(), 1))
            if not len(more := wanted.repeat(round_together(times, rng))):
                break
            pool = pool.joined(self._pool(more, rng))
            members = self.census.matcher.members(self.census.local.cells, pool.frame, pool.layout)
            for area in missed:
                filler.mend(area, pool.places, pool.kinds, members, rng)
        return pool

    @property
    def _batch_rows(self) -> int:
        return min(BATCH_ROWS, _BATCH_CELLS // len(self.survey.columns))

    def _pool(self, kinds: Integers, rng: np.random.Generator, placed: int = 0) -> HouseholdPool:
        """A household of each of these kinds, less the unsound. All but the first few are spare."""
        layout = Layout(self.structure.sizes[kinds])
        frame, sound = self._draw(self.structure.strata[kinds], layout, rng)
        pool = HouseholdPool(
            frame, layout, kinds, np.where(np.arange(len(kinds)) < placed, 0, SPARE)
        )
        return pool if sound.all() else pool.select(np.flatnonzero(sound))

    def _calibrated(
        self, pool: HouseholdPool, due: Floats, achieved: Floats, rng: np.random.Generator
    ) -> HouseholdPool:
        """Exchange households until the file so far has what is `due`, and no area notices.

        While that helps, more spare ones are drawn for the declared margins that are still off.
        """
        census, slack, before = self.census, due / 100 + ROUNDING, np.inf
        for top_ups_left in range(_TOP_UPS if census.overall.cells else 0, -1, -1):
            members = self._members(pool.frame, pool.layout)
            kinds = alike(
                pool.kinds, census.matcher.members(census.local.cells, pool.frame, pool.layout)
            )
            gaps = due - achieved - pool.placed @ members
            pool.places[:] = exchange(members, kinds, pool.places, gaps, slack, rng)
            gaps = np.abs(due - achieved - pool.placed @ members)
            off = gaps > np.maximum(due / 200, 1)
            if not top_ups_left or not 0 < gaps @ off < 0.9 * before:
                break
            before, wanted = gaps @ off, pool.kinds[pool.placed]
            if members[:, off].sum(axis=0).all():
                wanted = wanted[np.isin(wanted, pool.kinds[members @ off > 0])]
            more = wanted.repeat(np.clip(_TOP_UP_HOUSEHOLDS // (len(wanted) + 1), 1, 4))
            if len(more):
                kept = np.flatnonzero(pool.placed | np.isin(pool.kinds, more))
                pool = pool.select(kept).joined(self._pool(more, rng))
        return pool

    def _draw(
        self, strata: Integers, layout: Layout, rng: np.random.Generator
    ) -> tuple[Frame, Flags]:
        """Households are drawn again while they break a rule or match a rare real one.

        Those that still match are flagged as unsound. A found relation gets fewer tries, and
        never fails the job.
        """
        chain = self.chain
        frame = chain.draw(strata, layout, rng)
        again = np.flatnonzero(self._faulty(frame, layout, 0))
        for attempt in range(_REDRAWS):
            if attempt == _REDRAWS_FOR_RELATIONS:
                again = np.flatnonzero(self._faulty(frame, layout, attempt))
            if not len(again):
                break
            if attempt == _REDRAWS // 2 and not all(r.holds(frame).all() for r in self.rules):
                chain = chain.without_relations()
            # The last few get several tries at once, as each round has a fixed cost.
            tries = np.repeat(again, np.clip(2_000 // layout.sizes[again].sum(), 1, 50))
            tried = Layout(layout.sizes[tries])
            redrawn = chain.draw(strata[tries], tried, rng)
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
        if self.census.overall.cells:
            return np.ravel(self.census.overall.counts)
        if (cells := self._stratum_and_sex(self.survey.frame)) is None:
            return np.zeros(0)
        return cross_tabulate([cells], self.weights)

    def _members(self, frame: Frame, layout: Layout) -> csr_array:
        if self.census.overall.cells or (cells := self._stratum_and_sex(frame)) is None:
            return self.census.matcher.members(self.census.overall.cells, frame, layout)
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
