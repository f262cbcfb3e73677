"""The reading options that pass from one version of a dataset to the next."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from veilstat.core.errors import Conflict, InvalidRequest
from veilstat.ingest.cells import tidy
from veilstat.ingest.options import MOST_MISSING_CODES, ReadOptions

# The others say where a file has its table, and may differ from file to file.
MEANINGS = ("decimal", "date_order", "value_labels")
DETECTABLE = ("decimal", "date_order", "encoding")

Options = TypeVar("Options", bound=ReadOptions)
T = TypeVar("T")
Codes = list[str] | dict[str, list[str]]


class _Carried(ReadOptions):
    earlier: ReadOptions
    given: ReadOptions
    may_lack_columns: bool

    def for_columns(self, names: Sequence[str]) -> ReadOptions:
        types, missing = self.types, self.earlier.missing
        if self.may_lack_columns:
            types = _of_these(types, names) | self.given.types
            missing = _of_these(missing, names) if isinstance(missing, dict) else missing
        missing = _all_codes(missing, self.given.missing, names)
        return self.model_copy(update={"types": types, "missing": missing})


def for_next_file(
    kept: ReadOptions, given: ReadOptions, names: Sequence[str], *, may_lack_columns: bool
) -> ReadOptions:
    """What `given` says, and what `kept` says of all else. `names` are the present columns."""
    options = {name: getattr(kept, name) for name in ReadOptions.model_fields}
    options |= {name: getattr(given, name) for name in given.model_fields_set}
    options |= _by_column(kept, given, names)
    return _Carried(**options, earlier=kept, given=given, may_lack_columns=may_lack_columns)


def check_frozen(kept: ReadOptions, given: ReadOptions) -> None:
    for name in MEANINGS:
        before = getattr(kept, name)
        is_open = before is None and name in DETECTABLE
        if name in given.model_fields_set and not is_open and getattr(given, name) != before:
            raise Conflict(
                f"The policy has frozen the option `{name}` as {before!r}. Save the file as the "
                "earlier ones were, or upload it as a new dataset.",
                field=f"options.{name}",
            )


def with_what_was_learnt(
    kept: Options, given: ReadOptions, used: ReadOptions, names: Sequence[str]
) -> Options:
    """Statements last, and the first file to have decimals or dates settles how others are read."""
    learnt = {
        name: value
        for name, value in used
        if value is not None and (name in given.model_fields_set or getattr(kept, name) is None)
    }
    return kept.model_copy(update=learnt | _by_column(kept, used, names))


def under_names(entries: Mapping[str, T], names: Sequence[str]) -> list[tuple[str, T]]:
    """An option may name a column in another letter case. An unknown name stays as it is."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(name.casefold(), []).append(name)
    found = ((tidy(key), alike.get(tidy(key).casefold(), []), entries[key]) for key in entries)
    return [(same[0] if len(same) == 1 else key, value) for key, same, value in found]


def _of_these(entries: Mapping[str, T], names: Sequence[str]) -> dict[str, T]:
    present = set(names)
    return {name: value for name, value in under_names(entries, names) if name in present}


def _by_column(kept: ReadOptions, given: ReadOptions, names: Sequence[str]) -> dict[str, Any]:
    return {
        "types": dict(under_names(kept.types, names) + under_names(given.types, names)),
        "missing": _all_codes(kept.missing, given.missing, names),
        "timestamps": kept.timestamps | given.timestamps,
    }


def _all_codes(kept: Codes, given: Codes, names: Sequence[str]) -> Codes:
    if not (kept and given):
        return kept or given
    if isinstance(kept, list) and isinstance(given, list):
        return _joined(kept, given)
    joined: dict[str, list[str]] = {}
    for codes in (kept, given):
        by_name = codes if isinstance(codes, dict) else dict.fromkeys(names, codes)
        for name, these in under_names(by_name, names):
            joined[name] = _joined(joined.get(name, []), these)
    return joined


def _joined(kept: list[str], given: list[str]) -> list[str]:
    codes = [*dict.fromkeys(kept + given)]
    if len(codes) > MOST_MISSING_CODES:
        raise InvalidRequest(
            f"With the dataset's earlier ones, that makes over {MOST_MISSING_CODES} missing codes "
            "for a column. Empty those cells in the file.",
            field="options.missing",
        )
    return codes
