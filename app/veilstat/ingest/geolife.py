"""Geolife's .plt files: six lines of preamble, and then a point a line, timed in UTC."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from veilstat.ingest.cells import Cells, Field
from veilstat.ingest.delimited import read_delimited
from veilstat.ingest.encoding import Text
from veilstat.ingest.options import ReadOptions

PREAMBLE_LINES = 6
NAMES = ["latitude", "longitude", "zero", "altitude", "days", "date", "time"]
_NO_ALTITUDE = "-777"


def read_geolife(text: Text, work: Path) -> Iterator[Cells]:
    layout = ReadOptions(names=NAMES, separator=",", skip_rows=PREAMBLE_LINES, skip_footer=0)
    for cells in read_delimited(text, work, layout, NAMES):
        latitude, longitude, _, altitude, _, date, time = cells.fields
        fields = [
            latitude,
            longitude,
            Field("altitude_feet", f"nullif({altitude.sql}, '{_NO_ALTITUDE}')"),
            Field("time", f"({date.sql} || ' ' || {time.sql})"),
        ]
        reading = cells.reading.model_copy(update={"format": "plt", "notes": []})
        yield replace(cells, fields=fields, reading=reading)
