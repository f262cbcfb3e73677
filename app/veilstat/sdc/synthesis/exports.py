"""Writes the synthetic people as CSV, a batch at a time, and then whole in other formats."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from veilstat.core.description import Description
from veilstat.core.errors import InvalidRequest
from veilstat.core.output import DATA_FILE, Destination
from veilstat.sdc.files import excel
from veilstat.sdc.files.formats import write_formats
from veilstat.sdc.files.labelled import LabelledColumn
from veilstat.sdc.files.labelling import with_labels
from veilstat.sdc.files.schemas import ExportFormat
from veilstat.sdc.synthesis.schemas import SynthesisResult

MAX_CELLS = 50_000_000
"""In a format other than CSV, for which all rows are held in memory."""


def check_formats(formats: list[ExportFormat], rows: int, columns: int) -> None:
    """Refuses before anybody is drawn."""
    for name in sorted({*formats} - {"csv"}):
        most = min(MAX_CELLS // columns, excel.MAX_ROWS if name == "excel" else rows)
        if rows > most:
            raise InvalidRequest(
                f"The format `{name}` takes {most:,} rows of these columns, and the population has "
                f"{rows:,}. Ask for fewer in `rows`, or leave the format out.",
                field="formats",
            )


@dataclass(frozen=True)
class PopulationFiles:
    formats: list[ExportFormat]
    description: Description
    out: Destination
    batches: list[pa.Table] = field(default_factory=list)

    def write(self, batch: pa.Table) -> None:
        self.out.write(DATA_FILE, batch)
        if {*self.formats} - {"csv"}:
            self.batches.append(batch)

    def export(self, result: SynthesisResult) -> list[str]:
        """Returns notes on what a format could not hold as it was."""
        replaced = {column.column for column in result.columns if column.treatment == "replaced"}
        return write_formats("data", self._columns(replaced), self.formats, self.out)

    def _columns(self, replaced: set[str]) -> Iterator[LabelledColumn]:
        table = pa.concat_tables(self.batches)
        for name, values in zip(table.column_names, table.columns, strict=True):
            described = self.description.get(name)
            # The labels of an identifier's values would name people.
            known = described.value_labels if described and name not in replaced else {}
            yield with_labels(name, values, values, described, known)
