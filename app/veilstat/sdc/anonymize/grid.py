"""The recipes that a search tries."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from veilstat.core.columns import Column, ColumnType, find_column
from veilstat.core.description import Description, KnownColumns
from veilstat.core.errors import InvalidRequest
from veilstat.core.validation import validated
from veilstat.sdc.anonymize import search_schemas as grids
from veilstat.sdc.anonymize import steps
from veilstat.sdc.anonymize.recipe import Recipe, check_key_count
from veilstat.sdc.anonymize.roles import identifier_refusal
from veilstat.sdc.anonymize.search_schemas import Grid, SearchRequest
from veilstat.sdc.description.proposal import default_keys

MAX_CANDIDATES = 100

_DEFAULT_GRID: Sequence[Grid] = (
    grids.KAnonymizeGrid(method="k_anonymize"),
    grids.SuppressGrid(method="suppress"),
    grids.MicroaggregateGrid(method="microaggregate"),
    grids.GeneralizeGrid(method="generalize"),
    grids.PramGrid(method="pram"),
    grids.NoiseGrid(method="add_noise"),
    grids.RankSwapGrid(method="rank_swap"),
)

_Trial = tuple[str, list[steps.Step]]


@dataclass(frozen=True)
class Trial:
    description: str
    recipe: Recipe


def with_keys(
    request: SearchRequest, columns: Sequence[Column], known: KnownColumns
) -> SearchRequest:
    """No file is recommended on a proposal alone, which may have missed a key."""
    if request.quasi_identifiers:
        return request
    keys = [name for name in default_keys(columns, known) if name not in request.sensitive]
    if not known.stated.named("quasi_identifier"):
        raise InvalidRequest(
            "Name the quasi_identifiers, or state them in the description. By their names, they "
            f"include {', '.join(map(repr, keys))}.",
            field="quasi_identifiers",
        )
    return validated(SearchRequest, dict(request) | {"quasi_identifiers": keys})


def with_ids(request: SearchRequest, description: Description) -> SearchRequest:
    """A search passes its columns through, so none may be an identifier that `keep` omits."""
    for field in ("quasi_identifiers", "sensitive"):
        for name in getattr(request, field):
            if name in description.named("identifier") and name not in request.keep:
                raise identifier_refusal(description, name, f"is among the {field}")
    if (household := description.household) not in request.keep:
        return request
    keep = [name for name in request.keep if name != household]
    return request.model_copy(update={"keep": keep, "household": household})


def with_diversity(trial: Trial, sensitive: Sequence[str]) -> Trial | None:
    """The same trial with l = 2 on these columns, if it has a step that can reach an l."""
    [*earlier, last] = trial.recipe.steps
    if not isinstance(last, steps.ReachK) or (last.l or 1) >= 2:
        return None
    columns = [*dict.fromkeys([*last.sensitive, *sensitive])]
    diverse = last.model_copy(update={"sensitive": columns, "l": 2.0})
    recipe = trial.recipe.model_copy(update={"steps": [*earlier, diverse]})
    return Trial(f"{trial.description}, l 2", recipe)


def plan_trials(
    request: SearchRequest, columns: Sequence[Column], description: Description | None = None
) -> list[Trial]:
    """Needs no rows, so that a bad grid is refused before a job starts."""
    check_key_count(request.quasi_identifiers, "quasi_identifiers")
    planner = _Planner(request, columns, description or Description())
    planned: dict[str, list[steps.Step]] = {}
    for position, grid in enumerate(request.grid or _DEFAULT_GRID):
        trials = dict(islice(planner.trials(grid), MAX_CANDIDATES + 1))
        if request.grid and not trials:
            raise InvalidRequest(
                f"None of the quasi-identifiers has a type that suits {grid.method}. Leave it out.",
                field=f"grid.{position}",
            )
        planned |= trials
    if len(planned) > MAX_CANDIDATES:
        raise InvalidRequest(
            f"The grid has more than {MAX_CANDIDATES} candidates. List fewer values.", field="grid"
        )
    shared = {
        "keep": [*dict.fromkeys([*request.quasi_identifiers, *request.sensitive, *request.keep])],
        "quasi_identifiers": request.quasi_identifiers,
        "sensitive": request.sensitive,
        "weight": request.weight,
        "household": request.household,
        "target": request.target,
    }
    recipes = [
        Trial(name, Recipe.model_validate({"steps": its, **shared}))
        for name, its in planned.items()
    ]
    recipes[0].recipe.check(columns)
    return recipes


class _Planner:
    def __init__(
        self, request: SearchRequest, columns: Sequence[Column], description: Description
    ) -> None:
        self._request, self._keys = request, request.quasi_identifiers
        types = {
            name: find_column(columns, name, field="quasi_identifiers").type for name in self._keys
        }
        codes = description.codes
        self._shared = [column.name for column in description.columns if column.household_level]
        nominal = (ColumnType.TEXT, ColumnType.BOOLEAN)
        self._numbers = [
            name for name in self._keys if types[name].is_numeric and name not in codes
        ]
        self._categories = [name for name in self._keys if types[name] in nominal or name in codes]
        # Until the rows are read, any numbers may turn out to be codes.
        self._possible_codes = [] if description.columns else self._numbers
        target = request.target
        self._diversity = target.model_dump(include={"l", "l_kind", "t"}, exclude_defaults=True)
        if self._diversity:
            self._diversity["sensitive"] = request.sensitive

    def trials(self, grid: Grid) -> Iterator[_Trial]:
        match grid:
            case grids.KAnonymizeGrid():
                yield from self._recodings(grid)
            case grids.SuppressGrid():
                for k in self._sizes(grid):
                    yield f"suppress, k {k}", [self._suppress(self._keys, k)]
            case grids.MicroaggregateGrid():
                yield from self._aggregations(grid)
            case grids.GeneralizeGrid():
                for level in grid.level:
                    step = steps.Generalize(
                        method="generalize",
                        columns=self._keys,
                        level=level,
                        hierarchies=self._request.hierarchies,
                    )
                    yield f"generalize, level {level}", [step]
            case grids.PramGrid():
                columns = self._categories or self._possible_codes
                for retention in grid.retention if columns else ():
                    yield f"pram, retention {retention:g}", [self._pram(columns, retention)]
            case _:
                yield from self._with_pram(self._perturbations(grid), grid.retention)

    def _sizes(self, grid: grids.SizeGrid) -> list[int]:
        target = self._request.target
        # Classes of 1/risk people meet a risk target for certain, and smaller ones often do.
        k = math.ceil(min(max(target.k or 2, 1 / target.risk if target.risk else 2), 50_000))
        tried = {k // 2, k * 3 // 4, k} if target.risk else {(k + 1) // 2, k, 2 * k}
        return grid.k or sorted({max(size, 2) for size in tried})

    def _recodings(self, grid: grids.KAnonymizeGrid) -> Iterator[_Trial]:
        for k, recoding in product(self._sizes(grid), grid.recoding):
            for dropped in grid.max_dropped if recoding == "global" else [0]:
                step = steps.KAnonymize(
                    method="k_anonymize",
                    columns=self._keys,
                    k=k,
                    hierarchies=self._request.hierarchies,
                    recoding=recoding,
                    max_dropped=dropped,
                    **self._diversity,
                )
                dropping = f", dropping up to {100 * dropped:g}%" if dropped else ""
                yield f"k_anonymize, {recoding}, k {k}{dropping}", [step]

    def _aggregations(self, grid: grids.MicroaggregateGrid) -> Iterator[_Trial]:
        # A household's numbers cannot be averaged within the categories of its members.
        numbers = [name for name in self._numbers if name not in self._shared] or self._numbers
        others = [name for name in self._keys if name not in numbers]
        for k in self._sizes(grid) if numbers else ():
            step = steps.Microaggregate(
                method="microaggregate", columns=numbers, k=k, within=others
            )
            if others:
                yield f"suppress and microaggregate, k {k}", [self._suppress(others, k), step]
            else:
                yield f"microaggregate, k {k}", [step]

    def _perturbations(self, grid: grids.NoiseGrid | grids.RankSwapGrid) -> Iterator[_Trial]:
        if isinstance(grid, grids.RankSwapGrid):
            ordered = [name for name in self._keys if name not in self._categories]
            for window in grid.window if ordered else ():
                swap = steps.RankSwap(method="rank_swap", columns=ordered, window=window)
                yield f"rank_swap, window {window:g}", [swap]
        elif self._numbers:
            for level, wanted in product(grid.level, grid.correlated):
                correlated = wanted and len(self._numbers) > 1
                noise = steps.AddNoise(
                    method="add_noise", columns=self._numbers, level=level, correlated=correlated
                )
                yield f"add_noise, {'correlated, ' * correlated}level {level:g}", [noise]

    def _with_pram(self, trials: Iterator[_Trial], retentions: list[float]) -> Iterator[_Trial]:
        for name, its_steps in trials:
            if not self._categories:
                yield name, its_steps
            for retention in retentions if self._categories else ():
                yield (
                    f"{name}; pram, retention {retention:g}",
                    [*its_steps, self._pram(self._categories, retention)],
                )

    def _suppress(self, columns: list[str], k: int) -> steps.Suppress:
        return steps.Suppress(method="suppress", columns=columns, k=k, **self._diversity)

    def _pram(self, columns: list[str], retention: float) -> steps.Pram:
        return steps.Pram(method="pram", columns=columns, retention=retention, invariant=True)
