"""The reading options that pass from one version of a dataset to the next."""

from veilstat.core.errors import Conflict
from veilstat.ingest.options import ReadOptions

# The others say where a file has its table, and may differ from file to file.
_MEANINGS = ("missing", "decimal", "date_order", "value_labels")
_LEARNT = ("decimal", "date_order", "encoding")


def for_next_file(kept: ReadOptions, given: ReadOptions, *, is_frozen: bool) -> ReadOptions:
    stated = {name: getattr(given, name) for name in given.model_fields_set}
    for name in _MEANINGS:
        before = getattr(kept, name)
        is_open = before is None and name in _LEARNT
        if is_frozen and not is_open and stated.get(name, before) != before:
            raise Conflict(
                f"The policy has frozen the option `{name}` as {before!r}. Save the file as the "
                "earlier ones were, or upload it as a new dataset.",
                field=f"options.{name}",
            )
    return kept.model_copy(update=stated | {"types": kept.types | given.types})


def with_what_was_learnt(kept: ReadOptions, used: ReadOptions) -> ReadOptions:
    """The first file to have decimals, or dates, settles how later ones are read."""
    return kept.model_copy(
        update={name: getattr(kept, name) or getattr(used, name) for name in _LEARNT}
    )
