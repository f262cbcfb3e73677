"""From what an owner asks for to a mechanism's parameters, and the reports that it needs."""

import math
from dataclasses import asdict, replace
from statistics import NormalDist

import numpy as np

from veilstat.core.errors import InvalidRequest
from veilstat.dp.ldp.candidates import check_distinct
from veilstat.dp.ldp.schemas import (
    CollectionDesign,
    CollectionPlan,
    CollectionPlanRequest,
    LocalGuarantee,
    NewCollection,
    QuestionOptions,
    RapporClient,
    RapporOptions,
    RapporParameters,
)
from veilstat.dp.ldp.staircase import is_worthwhile, usual_steps
from veilstat_client.cells import CellGrid
from veilstat_client.randomizers import (
    LEVELS,
    Choices,
    Dictionary,
    ItemSet,
    Pair,
    Randomizer,
    Rappor,
    SquareWave,
    Staircase,
)

MAX_COUNTERS = 2**18
_USUAL_CANDIDATES = 100


def design_collection(request: NewCollection) -> Randomizer:
    if (request.epoch_seconds or 0) % request.window_seconds:
        raise InvalidRequest(
            f"epoch_seconds must be a multiple of the window's {request.window_seconds:,}.",
            field="epoch_seconds",
        )
    try:
        if request.bounds:
            return _square_wave(request, tuple(request.bounds))
        if request.questions:
            return _pair(request, request.questions)
    except ValueError as error:
        raise InvalidRequest(
            str(error), field="bounds" if request.bounds else "questions"
        ) from None
    return _design_values(request)


def _design_values(request: NewCollection) -> Randomizer:
    """For texts, sets of them, or a grid's cells."""
    if request.grid and request.most_items:
        raise InvalidRequest("A device is in one cell. Remove most_items.", field="most_items")
    if request.grid and request.mechanism == "auto" and request.epsilon and not request.rappor:
        cells = request.grid.columns * request.grid.rows
        has_steps = request.steps is not None or is_worthwhile(cells, request.epsilon)
        request = request.model_copy(update={"mechanism": "staircase" if has_steps else "rr"})
    is_staircase = request.mechanism == "staircase"
    if request.steps is not None and not is_staircase:
        raise InvalidRequest("Remove steps, or set mechanism to staircase.", field="steps")
    if request.grid is None:
        return choose_randomizer(request)
    if request.values is not None or request.other is not None:
        raise InvalidRequest(
            "A grid's cells are its values. Remove values and other.", field="values"
        )
    try:
        grid = CellGrid(tuple(request.grid.bbox), request.grid.columns, request.grid.rows)
    except ValueError as error:
        raise InvalidRequest(str(error), field="grid") from None
    if is_staircase:
        return _staircase(request, grid)
    if request.mechanism != "rappor" and not request.rappor:
        request = request.model_copy(update={"values": list(grid.values)})
    return choose_randomizer(request)


def _epsilon_beside(request: NewCollection, kind: str, *mechanisms: str) -> float:
    """Refuses the fields and mechanisms that belong to other kinds of collection."""
    for field in (
        "values",
        "other",
        "rappor",
        "most_items",
        "grid",
        "steps",
        "bounds",
        "questions",
    ):
        if field != kind and getattr(request, field) is not None:
            raise InvalidRequest(
                f"A collection with {kind} has no {field}. Remove one.", field=field
            )
    if request.mechanism not in ("auto", *mechanisms):
        choices = " or ".join(mechanisms)
        raise InvalidRequest(f"With {kind}, the mechanism is {choices}.", field="mechanism")
    if request.epsilon is None:
        raise InvalidRequest("Give epsilon, the privacy loss of a report.", field="epsilon")
    return request.epsilon


def _square_wave(request: NewCollection, bounds: tuple[float, ...]) -> SquareWave:
    epsilon = _epsilon_beside(request, "bounds", "square_wave")
    return SquareWave(epsilon, bounds, usual_width(epsilon))


def usual_width(epsilon: float) -> int:
    """The full width is Duchi's mechanism, which gives the best mean up to an epsilon near 1.4.

    Beyond it, narrower waves suit numbers in the middle of the bounds, and wider ones numbers on a
    bound. This follows the width that is least behind the better of that mechanism and the
    piecewise one in either case. From 2 to 4 that is just half: an unbiased score rises by a step
    in each width, and does best where the steps fit the bounds.
    """
    if epsilon < 2:
        return math.ceil(LEVELS * math.exp(-0.3 * max(epsilon - 1.4, 0)))
    return math.ceil(LEVELS / 2 * math.exp(-0.42 * max(epsilon - 4, 0)))


def _pair(request: NewCollection, questions: list[QuestionOptions]) -> Pair:
    epsilon = _epsilon_beside(request, "questions", "rr", "oue")
    check_distinct([question.name for question in questions], "questions")
    for question in questions:
        check_distinct(question.values, "questions")
    pair = Pair("rr", epsilon, tuple(Choices(tuple(q.values), q.other) for q in questions))
    cells = CollectionDesign(
        mechanism=request.mechanism, epsilon=epsilon, values=list(pair.dictionary.values)
    )
    return replace(pair, mechanism=_dictionary(cells).mechanism)


def _item_set(design: CollectionDesign, most_items: int) -> ItemSet:
    listed = _dictionary(design)
    direct = ItemSet("set_rr", listed.epsilon, listed.values, listed.other, most_items)
    unary, size = replace(direct, mechanism="set_oue"), len(listed.values)
    if design.mechanism == "auto":
        return min(direct, unary, key=lambda one: report_variance(one, most_items / size / 2, size))
    return direct if design.mechanism in ("rr", "set_rr") else unary


def _staircase(request: NewCollection, grid: CellGrid) -> Staircase:
    if request.epsilon is None or request.rappor:
        raise InvalidRequest("The staircase takes an epsilon, and no rappor.", field="epsilon")
    steps = usual_steps(grid.size, request.epsilon) if request.steps is None else request.steps
    try:
        return Staircase(request.epsilon, grid, tuple(steps))
    except ValueError as error:
        raise InvalidRequest(str(error)) from None


def choose_randomizer(design: CollectionDesign) -> Dictionary | ItemSet | Rappor:
    needs = {"staircase": "a grid", "square_wave": "bounds"}
    if not design.most_items:
        needs |= dict.fromkeys(("set_rr", "set_oue"), "most_items")
    if design.mechanism in needs:
        raise InvalidRequest(
            f"The {design.mechanism} is only for collections with {needs[design.mechanism]}.",
            field="mechanism",
        )
    try:
        if design.mechanism == "rappor" or (design.mechanism == "auto" and design.rappor):
            if design.most_items:
                raise InvalidRequest("RAPPOR takes no sets. Remove most_items.", field="most_items")
            return _with_signal(_rappor(design))
        return _item_set(design, design.most_items) if design.most_items else _dictionary(design)
    except ValueError as error:
        raise InvalidRequest(str(error)) from None


def _dictionary(design: CollectionDesign) -> Dictionary:
    if design.rappor is not None:
        raise InvalidRequest("Remove rappor, or set mechanism to rappor.", field="rappor")
    if design.values is None:
        raise InvalidRequest("List the values, or set mechanism to rappor.", field="values")
    if design.epsilon is None:
        raise InvalidRequest("Give epsilon, the privacy loss of a report.", field="epsilon")
    check_distinct(design.values, "values")
    direct = Dictionary("rr", design.epsilon, tuple(design.values), design.other)
    unary = replace(direct, mechanism="oue")
    if design.mechanism == "auto":
        size = len(design.values)
        return min(direct, unary, key=lambda one: report_variance(one, 1 / size, size))
    return direct if design.mechanism == "rr" else unary


def _rappor(design: CollectionDesign) -> Rappor:
    options = design.rappor or RapporOptions()
    if design.values is not None or design.other is not None:
        raise InvalidRequest(
            "RAPPOR has no dictionary. Remove values and other; name candidates when you decode.",
            field="values",
        )
    if options.k * options.m > MAX_COUNTERS:
        raise InvalidRequest(f"k times m must be at most {MAX_COUNTERS:,}.", field="rappor")
    p, q = (
        probability_as_used(probability, options.client) for probability in (options.p, options.q)
    )
    rappor = Rappor(options.k, options.h, options.m, p, q, 0.5, options.hash)
    if options.f is not None and design.epsilon is None:
        return replace(rappor, f=f_as_used(options.f, options.client))
    if options.f is None and design.epsilon is not None:
        f = _least_f(rappor, design.epsilon)
        # Rounded up, so that the client's own rounding cannot carry it over the target.
        return replace(rappor, f=f if options.client == "veilstat" else math.ceil(f * 128) / 128)
    raise InvalidRequest("Give one of epsilon and rappor.f: each fixes the other.", field="epsilon")


def _with_signal(rappor: Rappor) -> Rappor:
    absent, present = rappor.rates
    if abs(present - absent) < 1e-9:
        raise ValueError("These reports would be pure noise. Lower f, or move p and q apart.")
    return rappor


def _least_f(rappor: Rappor, epsilon: float) -> float:
    too_little, enough = 0.0, 1.0
    for _ in range(52):
        f = (too_little + enough) / 2
        try:
            is_enough = replace(rappor, f=f).epsilon <= epsilon
        except ValueError:  # no privacy at all
            is_enough = False
        too_little, enough = (too_little, f) if is_enough else (f, enough)
    if not too_little and 0 < min(rappor.p, rappor.q) <= max(rappor.p, rappor.q) < 1:
        raise InvalidRequest(
            "p and q alone keep a report within that epsilon, which leaves f open. Give f instead.",
            field="epsilon",
        )
    return enough


def probability_as_used(probability: float, client: RapporClient) -> float:
    """Google's C++ client compares p and q with a random byte."""
    return math.floor(probability * 256) / 256 if client == "google_cpp" else probability


def f_as_used(f: float, client: RapporClient) -> float:
    """Google's clients compare f with seven random bits, and each rounds in its own way."""
    match client:
        case "google_python":
            return math.ceil(f * 128) / 128
        case "google_cpp":
            return math.floor(f * 128) / 128
        case "google_java":
            return math.floor(f * 128 + 0.5) / 128
    return f


def guarantee(randomizer: Randomizer) -> LocalGuarantee:
    lifetime = randomizer.lifetime_epsilon
    if not isinstance(randomizer, Rappor):
        return LocalGuarantee(
            mechanism=randomizer.mechanism, epsilon=lifetime, lifetime_epsilon=lifetime, rappor=None
        )
    return LocalGuarantee(
        mechanism="rappor",
        epsilon=round(randomizer.epsilon, 10),
        lifetime_epsilon=round(lifetime, 10) if math.isfinite(lifetime) else None,
        rappor=RapporParameters(**asdict(randomizer)),
    )


def report_variance(randomizer: Dictionary | ItemSet | Rappor, share: float, size: int) -> float:
    """The variance of a share's estimate, times the number of reports."""
    absent, present = randomizer.rates
    if not isinstance(randomizer, Rappor):
        rate = absent + (present - absent) * share
        return rate * (1 - rate) / (present - absent) ** 2
    filled = 1 - (1 - 1 / randomizer.k) ** randomizer.h
    rate = absent + (present - absent) * (share + (1 - share) * filled)
    bits = randomizer.k * filled * (1 - filled) or 1
    crowding = 1 - min(size / (randomizer.k * randomizer.m), 1 / 4)
    noise = rate * (1 - rate) / (present - absent) ** 2 / bits / crowding
    return noise + share * (1 - share) * (1 - 1 / randomizer.h)


def plan(request: CollectionPlanRequest) -> CollectionPlan:
    if request.size and not (request.values or request.rappor or request.mechanism == "rappor"):
        request = request.model_copy(update={"values": list(map(str, range(request.size)))})
    randomizer = choose_randomizer(request)
    shares = np.linspace(0, 1, 101).tolist() if request.share is None else [request.share]
    size = request.size or _USUAL_CANDIDATES
    variance = max(report_variance(randomizer, share, size) for share in shares)
    reports = variance * (NormalDist().inv_cdf(0.975) / request.margin) ** 2
    return CollectionPlan(**dict(guarantee(randomizer)), reports=max(math.ceil(reports), 1))
