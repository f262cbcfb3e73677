"""A released table for other programs: with its types and labels, and missing values for `*`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.conversion import is_text
from veilstat.core.output import Destination
from veilstat.sdc.anonymize.draft import Draft
from veilstat.sdc.anonymize.kanonymity.criteria import SUPPRESSED
from veilstat.sdc.files.formats import write_formats
from veilstat.sdc.files.labelled import LabelledColumn
from veilstat.sdc.files.labelling import typed_as, with_labels
from veilstat.sdc.files.schemas import ExportFormat


def export(
    stem: str, table: pa.Table, formats: Sequence[ExportFormat], draft: Draft, out: Destination
) -> None:
    """What holds for the CSV file holds for these: making `*` missing can only merge classes."""
    columns = (_labelled(name, table[name], draft) for name in table.column_names)
    draft.notes += write_formats(stem, columns, formats, out)


def _labelled(name: str, values: pa.ChunkedArray, draft: Draft) -> LabelledColumn:
    source = draft.source.table
    original = source[name] if name in source.column_names else values
    if name in draft.label_losses and is_text(values):
        values = typed_as(pc.if_else(pc.equal(values, SUPPRESSED), None, values), original)
    described, known = draft.source.description.get(name), draft.value_labels.get(name, {})
    return with_labels(name, values, original, described, known)
