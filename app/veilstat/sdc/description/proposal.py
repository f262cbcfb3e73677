"""A table's description: what the owner stated, and a proposal for the rest."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import Coded, code_column
from veilstat.core.columns import Column, ColumnType
from veilstat.core.description import (
    ColumnRole,
    ColumnScale,
    DescribedColumn,
    Description,
    KnownColumns,
    code_text,
)
from veilstat.core.equivalence import households_of
from veilstat.core.errors import InvalidRequest
from veilstat.core.tables import ReadableTable
from veilstat.sdc.description import vocabulary
from veilstat.sdc.description.households import find_household, is_sex, is_shared
from veilstat.sdc.description.identifiers import HOLDS, direct_identifier
from veilstat.sdc.description.vocabulary import Wording

_MOST_CODES, _LARGEST_CODE, _ROWS_A_CODE = 20, 9999, 3
_COLUMNS_A_READ = 8
_BY_WORDING = "Its name or label suggests it."


def describe(table: ReadableTable, unit: str | None = None) -> Description:
    """All columns, read a few at a time. `unit` is the privacy unit."""
    household, names = find_household(table), [column.name for column in table.columns]
    ids = [name for name in (household, unit) if name is not None]
    described: dict[str, DescribedColumn] = {}
    for start in range(0, len(names), _COLUMNS_A_READ):
        rows = table.read([*names[start : start + _COLUMNS_A_READ], *ids])
        described |= {c.name: c for c in describe_rows(table, rows, household, unit).columns}
    return Description(columns=[described[name] for name in names])


def describe_rows(
    table: ReadableTable, rows: pa.Table, household: str | None, unit: str | None = None
) -> Description:
    """Some of the table's columns, which have been read with the two ids."""
    proposer = _Proposer(table.known, rows, household, unit)
    read = {*rows.column_names}
    return Description(columns=[proposer.column(c) for c in table.columns if c.name in read])


def default_keys(columns: Sequence[Column], known: KnownColumns) -> list[str]:
    """The quasi-identifiers of a request that names none."""
    if keys := named_by_wording(columns, known, "quasi_identifier"):
        return keys
    raise InvalidRequest(
        "Name the columns that an intruder could know, in quasi_identifiers or in the description.",
        field="quasi_identifiers",
    )


def named_by_wording(columns: Sequence[Column], known: KnownColumns, role: ColumnRole) -> list[str]:
    """The columns that have a role by the owner's word, or else by their names and labels."""
    return [c.name for c in columns if (known.of(c.name).role or _by_wording(c, known)) == role]


def stated_weight(columns: Sequence[Column], known: KnownColumns) -> str | None:
    """Weights lower the risk, so a proposed one is never used: it could be a body's."""
    return next((c.name for c in columns if known.of(c.name).role == "weight"), None)


def _by_wording(column: Column, known: KnownColumns) -> ColumnRole:
    says = Wording.of(column.name, known).says
    if says(vocabulary.PERSONAL_NAME) or says(vocabulary.HOUSEHOLD):
        return "other"
    if says(vocabulary.WEIGHT) and column.type.is_numeric:
        return "other" if known.stated.named("weight") else "weight"
    if says(vocabulary.SENSITIVE):
        return "sensitive"
    return "quasi_identifier" if says(vocabulary.KNOWN_TO_OTHERS) else "other"


class _Proposer:
    def __init__(
        self, known: KnownColumns, rows: pa.Table, household: str | None, unit: str | None
    ) -> None:
        self._known, self._rows, self._household, self._unit = known, rows, household, unit
        self._households = None if household is None else households_of(rows, household)
        self._units: Coded | None = None if unit is None else code_column(rows[unit])

    def column(self, column: Column) -> DescribedColumn:
        stated, labels = self._known.of(column.name), self._known.labels_of(column.name)
        role, reason = self._role(column)
        is_id = role in ("identifier", "household")
        household_level = stated.household_level
        if household_level is None and self._households and not is_id:
            household_level = is_shared(code_column(self._rows[column.name]), self._households)
        return DescribedColumn(
            name=column.name,
            type=column.type,
            role=role,
            scale=stated.scale or ("category" if is_id else self._scale(column)),
            household_level=bool(household_level),
            label=labels.label,
            value_labels={} if is_id else labels.value_labels,  # an id's labels would be names
            stated=[*stated.model_dump(exclude_none=True)],
            reason=reason,
        )

    def _role(self, column: Column) -> tuple[ColumnRole, str | None]:
        name, stated = column.name, self._known.of(column.name).role
        if name == self._household:
            return "household", None if stated else "It puts the rows in small groups."
        if stated:
            return "identifier" if stated == "household" else stated, None
        if name == self._unit:
            return "identifier", "It is the privacy unit."
        if found := direct_identifier(name, self._rows[name], self._known, self._units):
            return "identifier", f"It seems to hold {HOLDS[found.kind]}."
        role = _by_wording(column, self._known)
        if role == "weight":
            return role, f"{_BY_WORDING} It is used as one only once you state it."
        return role, None if role == "other" else _BY_WORDING

    def _scale(self, column: Column) -> ColumnScale:
        if column.type in (ColumnType.TEXT, ColumnType.BOOLEAN):
            return "category"
        return "category" if column.type.is_numeric and self._is_coded(column.name) else "quantity"

    def _is_coded(self, name: str) -> bool:
        cells, says = self._rows[name], Wording.of(name, self._known).says
        values = pc.unique(cells).drop_null()
        if not pc.all(
            pc.equal(pc.floor(numbers := values.cast("double", safe=False)), numbers)
        ).as_py():
            return False
        labels = self._known.labels_of(name).value_labels
        # An age with one label, "90 and over", is still a number.
        if len(values) <= len(labels) and all(code_text(v) in labels for v in values.to_pylist()):
            return True
        if says(vocabulary.QUANTITY):
            return False
        if says(vocabulary.POSTCODE) or says(vocabulary.CODE) or is_sex(name, cells, self._known):
            return True
        is_few = len(values) <= min(_MOST_CODES, (len(cells) - cells.null_count) / _ROWS_A_CODE)
        return bool(is_few and pc.max(pc.abs(numbers)).as_py() <= _LARGEST_CODE)
