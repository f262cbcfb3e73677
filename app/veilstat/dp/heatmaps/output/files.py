"""All the files of a sequence of maps."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from veilstat.core.output import Output
from veilstat.core.reports.report import Report
from veilstat.dp.heatmaps.output import tables
from veilstat.dp.heatmaps.output.canvas import Atlas, Canvas
from veilstat.dp.heatmaps.output.pictures import pictures


def write_files(atlas: Atlas, page: Callable[[Canvas], Report], output: Output) -> None:
    writers = {"cells.csv": tables.write_cells, "map.geojson": tables.write_map}
    if atlas.frames.cuts:
        writers["timeline.csv"] = tables.write_timeline
    if atlas.withheld.any():
        writers["withheld.geojson"] = tables.write_withheld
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
