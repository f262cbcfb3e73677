"""The writer and the suffix of each format besides CSV."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet

from veilstat.core.output import Destination
from veilstat.sdc.files.excel import write_excel
from veilstat.sdc.files.labelled import LabelledColumn, WrittenFile
from veilstat.sdc.files.statistical import write_spss, write_stata


def write_parquet(columns: Sequence[LabelledColumn]) -> WrittenFile:
    """Parquet has no labels of its own, so they go in each field's metadata."""
    fields = []
    for column in columns:
        labels = column.value_labels and json.dumps(dict(column.value_labels), ensure_ascii=False)
        about = {"label": column.label, "value_labels": labels}
        metadata = {key: text for key, text in about.items() if text}
        fields.append(pa.field(column.name, column.values.type, metadata=metadata or None))
    sink = pa.BufferOutputStream()
    table = pa.table([column.values for column in columns], schema=pa.schema(fields))
    pyarrow.parquet.write_table(table, sink)
    return WrittenFile(sink.getvalue().to_pybytes())


WRITERS: Mapping[str, tuple[str, Callable[[Sequence[LabelledColumn]], WrittenFile]]] = {
    "parquet": (".parquet", write_parquet),
    "excel": (".xlsx", write_excel),
    "spss": (".sav", write_spss),
    "stata": (".dta", write_stata),
}


def write_formats(
    stem: str, columns: Iterable[LabelledColumn], formats: Collection[str], out: Destination
) -> list[str]:
    """Returns notes on what a format could not hold. `columns` are not read for CSV alone."""
    writers = [writer for name, writer in WRITERS.items() if name in formats]
    labelled, notes = list(columns) if writers else [], []
    for suffix, write in writers:
        written = write(labelled)
        out.write(stem + suffix, written.content)
        notes += written.notes
    return notes
