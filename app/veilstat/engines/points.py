"""Exact weights of track points by frame and cell. They must not leave without noise.

Each point has an amount: 1, or the milliseconds spent there. A unit's size is the sum of its
amounts. Censored points have no part in either. Where the session masks rows, points that a
request leaves out, by its filter, box, period, area or choice of columns, are summed like the
others, with an amount of 0.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
from sqlglot import exp, parse_one

from veilstat.core.arrays import Flags, Floats, Integers
from veilstat.core.columns import Column
from veilstat.core.spatial.areas import MAX_LONGITUDE, Area
from veilstat.core.spatial.frames import Frames
from veilstat.core.spatial.tilings import Grid, Tiling
from veilstat.engines import track_sql
from veilstat.engines.area_bands import SEAM, AreaBands
from veilstat.engines.censoring import outside, wrapped
from veilstat.engines.expressions import Sql, integer
from veilstat.engines.scan import Scan
from veilstat.engines.session import Session
from veilstat.engines.statements import StatementBuilder
from veilstat.engines.terms import as_mask, at_least, unit_weight
from veilstat.privacy.contributions import Bounded, ContributionBound
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.terms import Rows
from veilstat.privacy.policy import Policy

Measure = Literal["presence", "people", "time"]

_PLACES_TABLE, _WITHHELD_TABLE, _BANDS_TABLE = "places", "withheld_cells", "area_bands"
_LATITUDE, _LONGITUDE, _MOMENT = map(exp.column, ("latitude", "longitude", "moment"))
# It matches no point. With no place at all, the engine would skip the join.
_NO_PLACE = {"latitude": [360.0], "longitude": [0.0], "cell": [0]}


@dataclass(frozen=True)
class Binning:
    """Which points count, where and when they are, and what each weighs."""

    latitude: Column
    longitude: Column
    time: Column | None
    filter: Expression | None
    areas: tuple[Area, ...]
    """Tested on these coordinate columns, on top of what the policy's view leaves out."""
    tiling: Tiling
    left_out: Flags | None
    """Cells whose points add nothing to their unit's size."""
    frames: Frames
    measure: Measure
    max_gap_seconds: int


class PointScan:
    def __init__(self, session: Session, policy: Policy, binning: Binning) -> None:
        self._session = session
        self._scan = Scan(session, policy, Rows())
        self._unit = policy.unit
        self._binning = binning
        self._amount = "(amount * counts)" if binning.measure == "time" else "counts"
        self._places: exp.Table | None = None
        # A frame has a slot for each cell, and a last one for points that lie in none.
        self._slots_per_frame = binning.tiling.present.size + 1

    def unit_sizes(self) -> tuple[Integers, Integers]:
        """The sizes that units have, and how many have each."""
        builder = self._scan.builder()
        total, counts = self._amount, "counts"
        if self._unit is not None:
            total, counts = f"SUM({total})", "MAX(counts)"
        totals = exp.select(f"CAST({total} AS BIGINT) AS total", f"{counts} AS counts")
        totals = _on(totals, self._binned(builder))
        if self._unit is not None:
            totals = totals.group_by("unit", copy=False)
        select = exp.select("total", "CAST(SUM(counts) AS BIGINT)").group_by("total")
        select = _on(select.having("SUM(counts) > 0"), totals)
        sizes, units = self._run(builder, select).columns
        return sizes.to_numpy(), units.to_numpy()

    def weights(self, cap: int) -> Bounded:
        """Frames by rows by columns. A unit whose size reaches `cap` adds up to GRID."""
        builder, bound = self._scan.builder(), ContributionBound(int(cap))

        def weight(unit_size: str, amount: str = self._amount) -> str:
            return unit_weight(bound, parse_one(amount), parse_one(unit_size)).sql("duckdb")

        points = self._binned(builder)
        if self._unit is None:
            each, of_unit = weight(self._amount), None
        elif not self._session.is_frozen:
            each, of_unit = weight("total"), None
            points = _on(
                exp.select("*", f"SUM({self._amount}) OVER (PARTITION BY unit) AS total"), points
            )
        elif self._binning.measure == "time":
            each, of_unit = weight("total"), f"CAST(SUM({self._amount}) AS BIGINT) AS total"
        else:  # a unit's points all weigh the same, so one division serves them
            each, of_unit = (
                "weight * counts",
                f"{weight('CAST(SUM(counts) AS BIGINT)', '1')} AS weight",
            )
        select = exp.select("slot", f"CAST(SUM({each}) AS BIGINT)", dialect="duckdb")
        select = select.group_by("slot")
        if of_unit:
            units = exp.select("unit", of_unit, dialect="duckdb").from_("points").group_by("unit")
            select = select.from_("points").join(units.subquery("units"), using=["unit"])
            select = select.with_("points", as_=points, materialized=True, copy=False)
        else:
            select = _on(select, points)
        slots, sums = (column.to_numpy() for column in self._run(builder, select).columns)

        weights = np.zeros((len(self._binning.frames), self._slots_per_frame), np.int64)
        weights.reshape(-1)[slots.astype(np.int64)] = sums
        return bound.totals(weights[:, :-1].reshape(-1, *self._binning.tiling.present.shape))

    def in_order(self) -> tuple[Integers, Integers, Floats, Floats, Flags]:
        """Each point's unit, second, wrapped longitude and latitude, and whether it counts.

        They come by unit and then by time. Units are numbered from 1, in no order. Ties are ordered
        by position, so that the rows' order cannot matter.
        """
        builder = self._scan.builder()
        meridian = wrapped(_LONGITUDE, self._binning.tiling.box.seam).as_("meridian")
        candidates, conditions = self._candidates(builder)
        points = exp.select("unit", "COALESCE(moment, 0) AS moment", meridian, "latitude")
        points = _on(points, candidates)
        points.select(self._counts(points, conditions).as_("counts"), copy=False)
        units = (
            exp.select("unit", "ROW_NUMBER() OVER () AS number").from_("points").group_by("unit")
        )
        select = (
            exp.select("number", "moment // 1000000", "meridian", "latitude", dialect="duckdb")
            .select("counts = 1")
            .from_("points")
            .join(units.subquery("units"), using=["unit"])
            .order_by("number", "moment", "latitude", "meridian")
            .with_("points", as_=points, materialized=True, copy=False)
        )
        numbers, seconds, longitudes, latitudes, counts = self._run(builder, select).columns
        degrees = np.asarray(longitudes, float), np.asarray(latitudes, float)
        return np.asarray(numbers), np.asarray(seconds), *degrees, np.asarray(counts, bool)

    def _binned(self, builder: StatementBuilder) -> exp.Select:
        """Each point's unit and slot, 1 or 0 for whether it counts, and a stay's amount."""
        binning, tiling = self._binning, self._binning.tiling
        points, conditions = self._candidates(builder)
        select = _on(exp.select("unit"), points)
        if isinstance(tiling, Grid):
            cell = track_sql.grid_cell(
                _LATITUDE, _LONGITUDE, tiling.box, tiling.columns, tiling.rows
            )
        else:
            cell, places = exp.column("cell"), self._located_places()
            select.join(places, using=["latitude", "longitude"], join_type="left", copy=False)
        if binning.left_out is not None:
            conditions.append(exp.not_(exp.paren(cell).isin(query=self._listed(binning.left_out))))
        counts, frame = self._counts(select, conditions), integer(0)
        if binning.time is not None:
            frame = track_sql.frame_index(_MOMENT, binning.frames, binning.time.type)
        amount = ["amount"] if binning.measure == "time" else []
        columns = frame.as_("frame"), cell.as_("cell"), counts.as_("counts")
        select.select(*columns, *amount, copy=False)

        def if_counted(name: str) -> Sql:
            return at_least(exp.column(name) * exp.column("counts"), 0)

        slot = if_counted("frame") * integer(self._slots_per_frame) + if_counted("cell")
        binned = _on(exp.select("unit", slot.as_("slot"), "counts", *amount), select)
        is_distinct = binning.measure == "people" and self._unit is not None
        return binned.distinct(copy=False) if is_distinct else binned

    def _counts(self, select: exp.Select, conditions: list[Sql]) -> Sql:
        """1 or 0 for each point of `select`, which is filtered if the session masks no rows."""
        if self._session.masks_rows:
            return as_mask(exp.and_(*conditions))
        select.where(*conditions, copy=False)
        return integer(1)

    def _candidates(self, builder: StatementBuilder) -> tuple[exp.Select, list[Sql]]:
        """The points, and the tests for matching the filter and being in the box and the period."""
        binning = self._binning
        track = self._track(builder)
        if binning.areas and self._session.masks_rows:
            track = self._with_areas(track)
        if binning.measure == "time":
            track = self._with_stays(track)
        conditions = [
            exp.column("usable"),
            exp.column("matches"),
            track_sql.in_box(_LATITUDE, _LONGITUDE, binning.tiling.box),
        ]
        if binning.time is not None:
            conditions.append(track_sql.in_period(_MOMENT, binning.frames, binning.time.type))
        return track, conditions

    def _track(self, builder: StatementBuilder) -> exp.Select:
        """All points. One that has no fix, or no time, is not `usable`."""
        binning, compiler = self._binning, builder.expressions
        latitude, longitude = map(compiler.number, (binning.latitude, binning.longitude))
        columns: dict[str, Sql] = {
            "unit": integer(0) if self._unit is None else compiler.compile(self._unit),
            "latitude": latitude,
            "longitude": longitude,
            "matches": exp.true() if binning.filter is None else compiler.compile(binning.filter),
        }
        needs = [track_sql.has_fix(latitude, longitude)]
        if binning.time is not None:
            columns["moment"] = track_sql.microseconds(compiler.compile(binning.time))
            needs.append(columns["moment"].is_(exp.Null()).not_())
        if self._session.masks_rows:
            columns["usable"], needs = as_mask(exp.and_(*needs)).eq(1), []
            columns["latitude"] = _within(latitude, 90)
            columns["longitude"] = _within(longitude, MAX_LONGITUDE)
        else:
            columns["usable"] = exp.true()
            needs.append(outside(latitude, longitude, binning.areas))
        view = builder.view(*(sql.as_(name) for name, sql in columns.items()))
        return view.where(*needs, copy=False)

    def _with_areas(self, track: exp.Select) -> exp.Select:
        """Nor is a point in a censored area usable."""
        bands = AreaBands(self._binning.areas)
        placed = bands.band(_LATITUDE).as_("band"), wrapped(_LONGITUDE, SEAM).as_("wrapped")
        usable = as_mask(exp.column("usable")) * as_mask(
            bands.outside(_LATITUDE, exp.column("wrapped"))
        )
        others = [name for name in track.named_selects if name != "usable"]
        select = exp.select(*others, usable.eq(1).as_("usable"), copy=False)
        table = self._session.provide(_BANDS_TABLE, bands.table())
        points = _on(exp.select("*", *placed), track)
        return _on(select, points).join(table, using=["band"], copy=False)

    def _with_stays(self, track: exp.Select) -> exp.Select:
        """A point lasts until the unit's next one, wherever that is, or for the longest gap."""
        longest = int(self._binning.max_gap_seconds) * 1000
        # Ties are ordered by all that is read of a point, so that the rows' order cannot matter.
        order = "PARTITION BY unit, usable ORDER BY moment, latitude, longitude, matches"
        gap = f"LEAD(moment // 1000) OVER ({order}) - moment // 1000"
        amount = longest if self._unit is None else f"LEAST(COALESCE({gap}, {longest}), {longest})"
        select = exp.select("*", f"{amount} AS amount", dialect="duckdb")
        return _on(select, track)

    def _listed(self, cells: Flags) -> exp.Select:
        table = pa.table({"withheld": np.flatnonzero(cells)})
        return exp.select("withheld").from_(self._session.provide(_WITHHELD_TABLE, table))

    def _located_places(self) -> exp.Table:
        """The engine has no H3, so each distinct position is looked up here and joined back."""
        if self._places is not None:
            return self._places.copy()
        builder, tiling = self._scan.builder(), self._binning.tiling
        meridian = wrapped(_LONGITUDE, tiling.box.seam).as_("meridian")
        select = exp.select("latitude", "longitude", meridian).distinct()
        if self._session.masks_rows:  # a look-up costs far more than reading a row does
            select = _on(select, self._track(builder))
        else:
            points, conditions = self._candidates(builder)
            select = _on(select, points).where(*conditions, copy=False)
        places = self._run(builder, select)
        batches = places.select(["meridian", "latitude"]).to_batches(2**18)
        found = [tiling.locate(*map(np.asarray, batch.columns)) for batch in batches]
        cells = np.concatenate([np.zeros(0, np.int64), *found]) % self._slots_per_frame
        located = places.drop_columns("meridian").append_column("cell", [cells])
        located = pa.concat_tables([located, pa.table(_NO_PLACE, located.schema)])
        self._places = self._session.provide(_PLACES_TABLE, located)
        return self._places.copy()

    def _run(self, builder: StatementBuilder, select: exp.Select) -> pa.Table:
        return self._scan.run(builder.finish(select))


def _within(degrees: Sql, limit: int) -> Sql:
    """Never null, so that a point with no fix can go the way of all others."""
    above = at_least(degrees.copy(), -limit)
    return exp.Least(this=above, expressions=[integer(limit)], ignore_nulls=True)


def _on(select: exp.Select, source: exp.Select) -> exp.Select:
    return select.from_(source.subquery("track", copy=False), copy=False)
