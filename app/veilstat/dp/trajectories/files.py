"""CSV, GeoJSON and GPX. Arrow joins the text, and none of it is a user's."""

import json
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats, Integers
from veilstat.core.reports.safe_csv import write_csv
from veilstat.core.spatial.antimeridian import cut_line
from veilstat.core.spatial.boxes import Box, turns
from veilstat.dp.trajectories.counts import TripCounts
from veilstat.dp.trajectories.measurement import Model
from veilstat.dp.trajectories.trips import Positions, Trips, to_degrees

_BATCH_POINTS = 2**18
_GPX = (
    '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<gpx version="1.1" creator="Veilstat" xmlns="http://www.topografix.com/GPX/1/1">\n'
)


def points_table(trips: Trips, box: Box, decimals: int) -> pa.Table:
    longitudes, latitudes = _degrees(box, trips.positions, decimals)
    times = pc.strftime(pa.array(trips.seconds, pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ")
    return pa.table(
        {"track": trips.of_point, "time": times, "latitude": latitudes, "longitude": longitudes}
    )


def write_gpx(points: pa.Table, trips: Trips, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(_GPX)
        for (track, time, latitude, longitude), bounds in _batches(points, trips):
            each = _join(
                '<trkpt lat="', latitude, '" lon="', longitude, '"><time>', time, "</time></trkpt>"
            )
            names, segments = track.take(bounds[:-1]), _gathered(each, bounds, "\n")
            tracks = _join(
                "<trk><name>", names, "</name><trkseg>\n", segments, "\n</trkseg></trk>\n"
            )
            file.writelines(tracks.to_pylist())
        file.write("</gpx>\n")


def write_geojson(points: pa.Table, trips: Trips, path: Path) -> None:
    """A line for each track, with its times in `coordTimes`, as GPX converters write them."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for (track, time, latitude, longitude), bounds in _batches(points, trips):
            features = _join(
                '{"type":"Feature","geometry":{"type":"LineString","coordinates":[[',
                _gathered(_join(longitude, ",", latitude), bounds, "],["),
                ']]},"properties":{"track":',
                track.take(bounds[:-1]),
                ',"coordTimes":["',
                _gathered(time, bounds, '","'),
                '"]}}',
            )
            lines = features.to_pylist()
            jumps = np.abs(np.diff(longitude.cast(pa.float64()).to_numpy())) > 180
            jumps[bounds[1:-1] - 1] = False  # from one track to the next
            for crossing in np.unique(np.searchsorted(bounds, np.flatnonzero(jumps), "right") - 1):
                lines[crossing] = _cut_track(lines[crossing])
            file.write(separator + ",\n".join(lines))
            separator = ",\n"
        file.write("\n]}\n")


def _cut_track(text: str) -> str:
    """Each part has its own list of times."""
    feature = json.loads(text)
    seconds = np.array([t.removesuffix("Z") for t in feature["properties"]["coordTimes"]], "M8[s]")
    parts = cut_line(np.column_stack([feature["geometry"]["coordinates"], seconds.astype(int)]))
    places = [part[:, :2].round(9).tolist() for part in parts]
    feature["geometry"] = {"type": "MultiLineString", "coordinates": places}
    feature["properties"]["coordTimes"] = [
        [f"{time}Z" for time in part[:, 2].round().astype("M8[s]")] for part in parts
    ]
    return json.dumps(feature, separators=(",", ":"))


def write_flows(model: Model, real: TripCounts, trips: Trips, sites: Integers, path: Path) -> None:
    """Where an interval is open, `trips` and `high` are empty."""
    is_open = np.isinf(real.highs)
    size, zones = len(model.zones), model.zones.of_site[sites]
    origins, destinations = np.divmod(np.arange(size**2), size)
    columns = {
        "origin": origins,
        "destination": destinations,
        "trips": pa.array(real.estimates.round(1) + 0.0, mask=is_open),
        "tracks": np.bincount(zones[trips.first] * size + zones[trips.last], minlength=size**2),
        "low": real.lows.round(1),
        "high": pa.array(real.highs.round(1), mask=is_open),
    }
    write_csv(pa.table(columns), path)


def write_zones(model: Model, box: Box, path: Path) -> None:
    sites, zones = model.zones.sites, np.arange(len(model.zones))
    members = [sites.centres[model.zones.of_site == zone] for zone in zones]
    lows = np.array([complex(m.real.min(), m.imag.min()) for m in members]) - sites.size / 2
    highs = np.array([complex(m.real.max(), m.imag.max()) for m in members]) + sites.size / 2
    corners = [side for at in (model.zones.centres, lows, highs) for side in _degrees(box, at, 7)]
    names = ["zone", "longitude", "latitude", "west", "south", "east", "north"]
    write_csv(pa.table([zones, *corners], names=names), path)


def _degrees(box: Box, positions: Positions, decimals: int) -> tuple[Floats, Floats]:
    longitudes, latitudes = to_degrees(box, positions)
    longitudes -= turns(longitudes)
    return longitudes.round(decimals) + 0.0, latitudes.round(decimals) + 0.0


def _batches(points: pa.Table, trips: Trips) -> Iterator[tuple[list[pa.Array], Integers]]:
    """Whole tracks as columns of text, and where each track starts and the last one ends."""
    for _, tracks in groupby(range(len(trips)), lambda trip: trips.first[trip] // _BATCH_POINTS):
        numbers = list(tracks)
        bounds = np.append(trips.first[numbers], trips.last[numbers[-1]] + 1)
        track, time, *degrees = points[bounds[0] : bounds[-1]].columns
        degrees = [_without_exponent(column.combine_chunks()) for column in degrees]
        yield (
            [track.combine_chunks().cast(pa.string()), time.combine_chunks(), *degrees],
            bounds - bounds[0],
        )


def _without_exponent(degrees: pa.Array) -> pa.Array:
    """GPX allows none, and Arrow writes one for a position within metres of the zero lines."""
    text = degrees.cast(pa.string())
    tiny = pc.match_substring(text, "e")
    plain = [f"{value:.9f}" for value in degrees.filter(tiny).to_pylist()]
    return pc.replace_with_mask(text, tiny, pa.array(plain, pa.string()))


def _join(*pieces: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def _gathered(texts: pa.Array, bounds: Integers, separator: str) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(bounds.astype(np.int32), texts), separator)
