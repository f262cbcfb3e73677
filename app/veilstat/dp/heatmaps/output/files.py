"""The files of a sequence of maps: CSV, GeoJSON, pictures and the page."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from veilstat.core.arrays import Floats, Integers
from veilstat.core.output import Output
from veilstat.core.reports.report import Report
from veilstat.core.reports.safe_csv import write_csv
from veilstat.core.spatial.antimeridian import cut_polygon
from veilstat.core.spatial.boxes import turns
from veilstat.core.spatial.tilings import Tiling
from veilstat.dp.heatmaps.output.canvas import Atlas, Canvas
from veilstat.dp.heatmaps.output.pictures import pictures

_DEGREE_DECIMALS = 9
_VALUES_PER_BATCH = 2**18


def write_files(atlas: Atlas, page: Callable[[Canvas], Report], output: Output) -> None:
    writers = {"cells.csv": _write_cells, "map.geojson": _write_map}
    if atlas.frames.cuts:
        writers["timeline.csv"] = _write_timeline
    if atlas.withheld.any():
        writers["withheld.geojson"] = _write_withheld
    # Arrow and zlib both work outside the interpreter's lock.
    with ThreadPoolExecutor(1) as background:
        written = [
            background.submit(write, atlas, output.file(name)) for name, write in writers.items()
        ]
        canvas = Canvas(atlas)
        for index, picture in enumerate(pictures(canvas)):
            picture.save(output.file(f"{atlas.frame_name(index)}.png"), compress_level=1)
        page(canvas).write(output.file("report.html"))
    for table in written:
        table.result()


def _write_cells(atlas: Atlas, path: Path) -> None:
    frames, cells = np.nonzero(atlas.by_cell)
    columns = {"frame": frames, **atlas.tiling.names(cells)}
    columns |= _numbers(atlas, {"value": atlas.by_cell[frames, cells]})
    write_csv(pa.table({name: _array(column) for name, column in columns.items()}), path)


def _write_timeline(atlas: Atlas, path: Path) -> None:
    """A point for each cell and frame, the form that map viewers can play."""
    frames, cells = np.nonzero(atlas.by_cell)
    used, positions = np.unique(cells, return_inverse=True)
    longitudes, latitudes = atlas.tiling.centres(used)
    starts = [start.isoformat() for start, _ in atlas.frames.spans if start]
    columns = {
        "time": pa.DictionaryArray.from_arrays(frames, starts),
        "latitude": _text(latitudes.round(7)).take(positions),
        "longitude": _text((longitudes - turns(longitudes)).round(7)).take(positions),
    }
    numbers = _numbers(atlas, {"value": atlas.by_cell[frames, cells]})
    write_csv(pa.table(columns | {name: _array(column) for name, column in numbers.items()}), path)


def _write_map(atlas: Atlas, path: Path) -> None:
    """A feature for each cell, with its sum over the frames and a property for each frame."""
    cells = np.flatnonzero(atlas.by_cell.any(axis=0))
    values = atlas.by_cell[:, cells]
    properties = {"value": values.sum(axis=0).round(9)}
    if len(values) > 1:
        properties |= {atlas.frame_name(index): frame for index, frame in enumerate(values)}
    _write_features(atlas.tiling, cells, _numbers(atlas, properties), path)


def _write_withheld(atlas: Atlas, path: Path) -> None:
    _write_features(atlas.tiling, np.flatnonzero(atlas.withheld), {}, path)


def _numbers(atlas: Atlas, columns: dict[str, Floats]) -> dict[str, Floats]:
    """Lower bounds get columns of their own, and leave the usual ones empty."""
    if not atlas.is_lower_bound:
        return columns
    empty = {name: np.full(len(column), np.nan) for name, column in columns.items()}
    return empty | {f"{name}_at_least": column for name, column in columns.items()}


def _write_features(
    tiling: Tiling, cells: Integers, numbers: dict[str, Floats], path: Path
) -> None:
    """Arrow joins the text, since there may be millions of numbers. None of it is a user's."""
    columns = tiling.names(cells) | numbers
    batch = max(_VALUES_PER_BATCH // (len(columns) + 10), 1)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[\n')
        for start in range(0, len(cells), batch):
            part = slice(start, start + batch)
            pieces = ['{"type":"Feature","geometry":', _geometries(tiling, cells[part])]
            for position, (name, column) in enumerate(columns.items()):
                quote = '"' if column.dtype == object else ""
                opening = "," if position else ',"properties":{'
                pieces += [f'{opening}"{name}":{quote}', _text(column[part]), quote]
            features = pc.binary_join_element_wise(*pieces, "}}", "")
            file.write(",\n" * bool(start) + ",\n".join(features.to_pylist()))
        file.write("\n]}\n")


def _geometries(tiling: Tiling, cells: Integers) -> pa.Array:
    polygons = tiling.polygons(cells).copy()
    corners, owners = shapely.get_coordinates(polygons, return_index=True)
    corners[:, 0] -= turns(tiling.centres(cells)[0])[owners]
    polygons = shapely.set_coordinates(polygons, corners.round(_DEGREE_DECIMALS))
    for crossing in np.unique(owners[np.abs(corners[:, 0]).round(_DEGREE_DECIMALS) > 180]):
        polygons[crossing] = cut_polygon(polygons[crossing])
    return pa.array(shapely.to_geojson(polygons), pa.string())


def _array(column: Floats | Integers) -> pa.Array:
    return pa.array(column, pa.string() if column.dtype == object else None, from_pandas=True)


def _text(column: Floats | Integers) -> pa.Array:
    return _array(column).cast(pa.string()).fill_null("null")
