"""Infers each column's role (identifier, age, sex) from its name and its values."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import is_text
from veilstat.core.equivalence import count_people
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk.identifiers import find_identifiers
from veilstat.sdc.synthesis.schemas import ModelRequest, named_columns, output_columns
from veilstat.sdc.synthesis.variables import to_amounts

_AGE = re.compile(r"agep?|age[ _]?(in[ _])?(years|group|band|class)", re.IGNORECASE)
_SEX = re.compile(r"sex|gender", re.IGNORECASE)
_SEXES = ({"male", "female"}, {"m", "f"}, {"man", "woman"})
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uid|key|no|nr|number|serial|ssn|pin|phone|tel|mobile|account)\d*$)|[a-z]I[dD]$"
)
_MOSTLY_PERSONAL = 0.3
_LEAST_SERIAL = 10**7


@dataclass(frozen=True)
class Roles:
    output: list[str]
    """The columns of the file, in order."""
    replaced: list[str]
    """Those that get serial numbers: the household's identifier, and any others."""
    modelled: list[str]
    age: str | None
    sex: str | None


def assign_roles(table: pa.Table, request: ModelRequest, households: Coded) -> Roles:
    output = output_columns(request, table.column_names)
    if request.household not in (request.columns or output) and households.size == table.num_rows:
        output = [name for name in output if name != request.household]
    named = {name for names in named_columns(request).values() for name in names}
    declared = {request.household, request.stratum, *request.categorical}
    suspects = table.select([name for name in output if name not in declared])
    identifiers = _identifiers(suspects, households)
    for name in identifiers:
        if request.identifiers == "refuse" or name in named:
            raise InvalidRequest(
                f"Column {name!r} looks like an identifier, so its values cannot be drawn again. "
                "Leave it out, or list it in `categorical` if many people share each code.",
                field="columns",
            )
    replaced = [name for name in output if name in identifiers or name == request.household]
    modelled = [name for name in output if name not in replaced]
    if not modelled:
        raise InvalidRequest(
            "Only identifiers and weights were chosen. Add other columns to `columns`.",
            field="columns",
        )
    free = [name for name in modelled if name not in named_columns(request)["totals"]]
    age = request.age or next((name for name in free if _AGE.fullmatch(name)), None)
    sex = request.sex or next((name for name in free if _is_sex(name, table[name])), None)
    return Roles(output, replaced, modelled, age, sex)


def _identifiers(table: pa.Table, households: Coded) -> list[str]:
    kinds = {found.column: found.kind for found in find_identifiers(table, households)}
    found = []
    for name in table.column_names:
        column, kind = table[name], kinds.get(name)
        if kind == "near_unique" and _is_numbers(column):
            identifies = _is_serial(name, column)
        else:
            identifies = kind is not None or (is_text(column) and _is_personal(column, households))
        if identifies:
            found.append(name)
    return found


def _is_numbers(column: pa.ChunkedArray) -> bool:
    return bool(np.mean(np.isnan(to_amounts(pc.unique(column).drop_null()))) < 0.5)


def _is_serial(name: str, column: pa.ChunkedArray) -> bool:
    """Whether whole numbers that hardly repeat are labels, as opposed to amounts."""
    numbers = to_amounts(pc.unique(column))
    least, most = np.nanmin(numbers), np.nanmax(numbers)
    consecutive = most - least < 1.5 * len(numbers)
    one_length = least >= _LEAST_SERIAL and len(f"{least:.0f}") == len(f"{most:.0f}")
    return bool(_IDENTIFIER.search(name) or consecutive or one_length)


def _is_personal(column: pa.ChunkedArray, households: Coded) -> bool:
    """Whether much of a text column is one household's own, as names and addresses are."""
    if column.null_count == len(column) or _is_numbers(column):
        return False
    coded = code_column(column)
    own = count_people(coded, households)[coded.codes[~coded.is_missing()]] == 1
    return bool(own.mean() >= _MOSTLY_PERSONAL)


def _is_sex(name: str, column: pa.ChunkedArray) -> bool:
    if _SEX.fullmatch(name):
        return True
    values = pc.unique(column).drop_null() if is_text(column) else []
    return len(values) == 2 and set(pc.utf8_lower(values).to_pylist()) in _SEXES
