"""Decodes a range of a collection's windows, as a whole or step by step."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.dp.ldp.candidates import hash_candidates
from veilstat.dp.ldp.decoding import Decoded, RapporDecoder, decode_dictionary, most_repeats
from veilstat.dp.ldp.schemas import (
    EstimateOptions,
    Estimates,
    EstimateSeries,
    SeriesRequest,
    ShareEstimate,
)
from veilstat.dp.ldp.tally import Counts, Tally, shape
from veilstat_client.randomizers import Dictionary, Staircase
from veilstat_server.db.database import Database
from veilstat_server.features.ldp import windows
from veilstat_server.features.ldp.registry import Collection

_MAX_POINTS = 2000
_MAX_ESTIMATES = 200_000
_MAX_COUNTERS = 2**23


class Estimator:
    def __init__(
        self,
        collection: Collection,
        candidates: Sequence[str] | None,
        candidate_map: Counts | None = None,
    ) -> None:
        self._collection = collection
        self._values: Sequence[str]
        self._decode: Callable[[Tally, float], Decoded]
        randomizer = collection.randomizer
        if isinstance(randomizer, Staircase):
            raise InvalidRequest(
                "A staircase's reports give a map, and no intervals for single cells. Ask for "
                "the collection's heatmap."
            )
        if collection.grid and candidates is None and not isinstance(randomizer, Dictionary):
            candidates = collection.grid.values
        if isinstance(randomizer, Dictionary):
            if candidates is not None:
                raise InvalidRequest(
                    "This collection has a dictionary, so leave candidates out.", field="candidates"
                )
            self._values, self._decode = randomizer.values, partial(decode_dictionary, randomizer)
        elif candidates is None:
            raise InvalidRequest("List the candidates that RAPPOR looks for.", field="candidates")
        else:
            if candidate_map is None:
                candidate_map = hash_candidates(randomizer, candidates)
            self._values, self._decode = candidates, RapporDecoder(randomizer, candidate_map).decode

    def estimate(self, database: Database, options: EstimateOptions) -> Estimates:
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
        most = min(_MAX_POINTS, _MAX_ESTIMATES // len(self._values), _MAX_COUNTERS // counters)
        if len(set(map(step_of, starts))) > most:
            raise TooLarge(
                f"A series of these values may have {most:,} points. Raise step, or narrow the "
                "range with start and end.",
                field="step",
            )
        steps = groupby(windows.read(database, collection, starts), lambda w: step_of(w[0]))
        return EstimateSeries(points=[self._pool(step, request) for _, step in steps])

    def _pool(self, tallies: Iterable[tuple[int, Tally]], options: EstimateOptions) -> Estimates:
        total, sizes = Tally.empty(self._collection.randomizer), {}
        for start, tally in tallies:
            total, sizes[start] = total + tally, tally.reports
        repeats = options.reports_per_device or most_repeats(list(sizes.values()))
        decoded = self._decode(total, repeats)
        columns = (decoded.shares, decoded.low, decoded.high, decoded.detected)
        rows = zip(self._values, *(column.tolist() for column in columns), strict=True)
        return Estimates(
            reports=total.reports,
            start=_time(min(sizes)) if sizes else None,
            end=_time(max(sizes) + self._collection.window_seconds) if sizes else None,
            estimates=[
                ShareEstimate(value=value, share=share, low=low, high=high, detected=detected)
                for value, share, low, high, detected in rows
            ],
            unexplained=decoded.unexplained,
            indistinguishable=[
                [self._values[index] for index in group] for group in decoded.indistinguishable
            ],
        )


def _time(unix_time: int) -> datetime:
    return datetime.fromtimestamp(unix_time, UTC)
