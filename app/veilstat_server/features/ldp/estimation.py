"""Decodes a range of a collection's windows, as a whole or step by step."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.dp.ldp.candidates import hash_candidates, pair_labels
from veilstat.dp.ldp.decoding import (
    Decoded,
    RapporDecoder,
    decode_dictionary,
    decode_question,
    most_repeats,
)
from veilstat.dp.ldp.numbers import USUAL_QUANTILES, decode_numbers
from veilstat.dp.ldp.schemas import (
    Estimates,
    EstimateSeries,
    IntervalOptions,
    QuestionEstimates,
    SeriesRequest,
    ShareEstimate,
)
from veilstat.dp.ldp.tally import Counts, Tally, shape
from veilstat_client.randomizers import Pair, Rappor, SquareWave, Staircase
from veilstat_server.db.database import Database
from veilstat_server.features.ldp import windows
from veilstat_server.features.ldp.registry import Collection

_MAX_POINTS = 2000
_MAX_NUMBER_POINTS = 400
_MAX_ESTIMATES = 200_000
_MAX_COUNTERS = 2**23
_MAX_ROBUST_CANDIDATES = 2000
_MAX_ROBUST_PRODUCTS = 2**25  # candidates times k times m


class Estimator:
    def __init__(
        self,
        collection: Collection,
        candidates: Sequence[str] | None,
        candidate_map: Counts | None = None,
        quantiles: Sequence[float] | None = None,
    ) -> None:
        self._collection = collection
        self._quantiles = USUAL_QUANTILES if quantiles is None else quantiles
        self._values: Sequence[str] = ()
        self._decode: Callable[[Tally, float, int | None], Decoded] | None = None
        randomizer = collection.randomizer
        if isinstance(randomizer, Staircase):
            raise InvalidRequest(
                "A staircase's reports give a map, and no intervals for single cells. Ask for "
                "the collection's heatmap."
            )
        if quantiles is not None and not isinstance(randomizer, SquareWave):
            raise InvalidRequest("Only numbers have quantiles. Leave them out.", field="quantiles")
        if isinstance(randomizer, Rappor):
            if candidates is None and collection.grid:
                candidates = collection.grid.values
            if candidates is None:
                raise InvalidRequest(
                    "List the candidates that RAPPOR looks for.", field="candidates"
                )
            if candidate_map is None:
                candidate_map = hash_candidates(randomizer, candidates)
            self._values, self._decode = candidates, RapporDecoder(randomizer, candidate_map).decode
        elif candidates is not None:
            has = "bounds" if isinstance(randomizer, SquareWave) else "a dictionary"
            raise InvalidRequest(
                f"This collection has {has}, so leave candidates out.", field="candidates"
            )
        elif isinstance(randomizer, Pair):
            self._values = pair_labels(randomizer)
            self._decode = partial(decode_dictionary, randomizer.dictionary)
        elif not isinstance(randomizer, SquareWave):
            self._values, self._decode = randomizer.values, partial(decode_dictionary, randomizer)

    def estimate(self, database: Database, options: IntervalOptions) -> Estimates:
        starts = windows.starts(database, self._collection, options)
        return self._pool(windows.read(database, self._collection, starts), options)

    def series(self, database: Database, request: SeriesRequest) -> EstimateSeries:
        collection = self._collection
        starts = windows.starts(database, collection, request)
        if not starts:
            return EstimateSeries(points=[])
        origin = collection.window_of(request.start.timestamp()) if request.start else starts[0]

        def step_of(window: int) -> int:
            return (window - origin) // (request.step * collection.window_seconds)

        counters = math.prod(shape(collection.randomizer))
        most = _MAX_ESTIMATES // len(self._values) if self._values else _MAX_NUMBER_POINTS
        most = min(most, _MAX_POINTS, _MAX_COUNTERS // counters)
        if len(set(map(step_of, starts))) > most:
            raise TooLarge(
                f"A series of these values may have {most:,} points. Raise step, or narrow the "
                "range with start and end.",
                field="step",
            )
        steps = groupby(windows.read(database, collection, starts), lambda w: step_of(w[0]))
        return EstimateSeries(points=[self._pool(step, request) for _, step in steps])

    def _pool(self, tallies: Iterable[tuple[int, Tally]], options: IntervalOptions) -> Estimates:
        false_reports = options.false_reports
        if false_reports is not None:
            self._check_robust_size()
        total, sizes = Tally.empty(self._collection.randomizer), {}
        for start, tally in tallies:
            total, sizes[start] = total + tally, tally.reports
        repeats = options.reports_per_device or most_repeats(list(sizes.values()))
        collection, randomizer = self._collection, self._collection.randomizer
        result = Estimates(
            reports=total.reports,
            false_reports=false_reports,
            start=_time(min(sizes)) if sizes else None,
            end=_time(max(sizes) + collection.window_seconds) if sizes else None,
            values_since=_time(min(sizes) - min(sizes) % collection.epoch_seconds)
            if sizes
            else None,
            estimates=[],
            unexplained=None,
            indistinguishable=[],
        )
        if self._decode:
            decoded = self._decode(total, repeats, false_reports)
            result.estimates, result.unexplained = _rows(self._values, decoded), decoded.unexplained
            result.indistinguishable = [
                [self._values[index] for index in group] for group in decoded.indistinguishable
            ]
        if isinstance(randomizer, SquareWave):
            result.mean, result.quantiles = decode_numbers(
                randomizer, total, self._quantiles, repeats, false_reports
            )
        if isinstance(randomizer, Pair):
            result.questions = [
                QuestionEstimates(
                    name=question.name,
                    estimates=_rows(
                        question.values,
                        decode_question(randomizer, index, total, repeats, false_reports),
                    ),
                )
                for index, question in enumerate(collection.questions or ())
            ]
        return result

    def _check_robust_size(self) -> None:
        if isinstance(rappor := self._collection.randomizer, Rappor):
            most = min(_MAX_ROBUST_CANDIDATES, _MAX_ROBUST_PRODUCTS // (rappor.k * rappor.m))
            if len(self._values) > most:
                raise TooLarge(
                    f"With false_reports, this collection decodes up to {most:,} candidates. "
                    "Keep those that were detected.",
                    field="false_reports",
                )


def _rows(values: Sequence[str], decoded: Decoded) -> list[ShareEstimate]:
    columns = (decoded.shares, decoded.low, decoded.high, decoded.detected)
    rows = zip(values, *(column.tolist() for column in columns), strict=True)
    estimates = [
        ShareEstimate(value=value, share=share, low=low, high=high, detected=detected)
        for value, share, low, high, detected in rows
    ]
    if decoded.robust:
        for estimate, low, high in zip(estimates, *decoded.robust, strict=True):
            estimate.robust_low, estimate.robust_high = float(low), float(high)
    return estimates


def _time(unix_time: int) -> datetime:
    return datetime.fromtimestamp(unix_time, UTC)
