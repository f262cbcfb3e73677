"""The reading options that pass from one version of a dataset to the next."""

from collections.abc import Sequence
from typing import TypeVar

from veilstat.core.columns import Column
from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.ingest.options import MOST_MISSING_CODES, ReadOptions

# The others say where a file has its table, and may differ from file to file.
_MEANINGS = ("decimal", "date_order", "value_labels")
_LEARNT = ("decimal", "date_order", "encoding")

Options = TypeVar("Options", bound=ReadOptions)


def for_next_file(
    kept: ReadOptions, given: ReadOptions, columns: Sequence[Column], *, is_frozen: bool
) -> ReadOptions:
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
    joined = {"types": kept.types | given.types, "missing": _all_codes(kept, given, columns)}
    joined["timestamps"] = kept.timestamps | given.timestamps
    return kept.model_copy(update=stated | joined)


def with_what_was_learnt(kept: Options, used: ReadOptions, columns: Sequence[Column]) -> Options:
    """The first file to have decimals, or dates, settles how later ones are read."""
    learnt = {name: getattr(kept, name) or getattr(used, name) for name in _LEARNT}
    return kept.model_copy(update=learnt | {"missing": _all_codes(kept, used, columns)})


def _all_codes(
    kept: ReadOptions, given: ReadOptions, columns: Sequence[Column]
) -> list[str] | dict[str, list[str]]:
    if not (kept.missing and given.missing):
        return kept.missing or given.missing
    if isinstance(kept.missing, list) and isinstance(given.missing, list):
        return _joined(kept.missing, given.missing)
    first, second = (
        codes if isinstance(codes, dict) else {column.name: codes for column in columns}
        for codes in (kept.missing, given.missing)
    )
    return {name: _joined(first.get(name, []), second.get(name, [])) for name in first | second}


def _joined(kept: list[str], given: list[str]) -> list[str]:
    codes = [*dict.fromkeys(kept + given)]
    if len(codes) > MOST_MISSING_CODES:
        raise InvalidRequest(
            f"With the dataset's earlier ones, that makes over {MOST_MISSING_CODES} missing codes "
            "for a column. Empty those cells in the file.",
            field="options.missing",
        )
    return codes
