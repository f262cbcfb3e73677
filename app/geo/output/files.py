"""All the files of a sequence of maps."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from app.geo.output import tables
from app.geo.output.atlas import Atlas
from app.geo.output.canvas import Canvas
from app.geo.output.pictures import pictures
from app.jobs.kinds import JobContext
from app.reports.page import Report


def write_files(atlas: Atlas, page: Callable[[Canvas], Report], job: JobContext) -> None:
    writers = {"cells.csv": tables.write_cells, "map.geojson": tables.write_map}
    if atlas.frames.cuts:
        writers["timeline.csv"] = tables.write_timeline
    if atlas.withheld.any():
        writers["withheld.geojson"] = tables.write_withheld
    # Arrow and zlib both work outside the interpreter's lock.
    with ThreadPoolExecutor(1) as background:
        written = [
            background.submit(write, atlas, job.file(name)) for name, write in writers.items()
        ]
        canvas = Canvas(atlas)
        for index, picture in enumerate(pictures(canvas)):
            picture.save(job.file(f"{atlas.frame_name(index)}.png"), compress_level=1)
        page(canvas).write(job.file("report.html"))
    for table in written:
        table.result()
