"""Infers each column's role (identifier, age, sex) from its name and its values."""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.coding import Coded, code_column
from veilstat.core.conversion import is_text
from veilstat.core.description import Description, KnownColumns
from veilstat.core.equivalence import count_people, households_of
from veilstat.core.errors import InvalidRequest
from veilstat.core.tables import ReadableTable
from veilstat.sdc.description.households import find_household, is_sex
from veilstat.sdc.description.identifiers import direct_identifier
from veilstat.sdc.description.proposal import stated_weight
from veilstat.sdc.description.vocabulary import Wording
from veilstat.sdc.synthesis.schemas import ModelRequest, named_columns, output_columns, with_codes
from veilstat.sdc.synthesis.variables import to_amounts

_AGE = re.compile(r"age( ?(in )?(years|group|band|class))?")
_LIKE_AGE = re.compile(r"(^| )age")
_OLDEST = 50, 125
_MOSTLY_PERSONAL = 0.3
_RARE_CODES = 0.05


@dataclass(frozen=True)
class Roles:
    output: list[str]
    """The columns of the file, in order."""
    replaced: list[str]
    """Those that get serial numbers: the household's identifier, and any others."""
    modelled: list[str]
    age: str | None
    sex: str | None


def assign_roles(
    table: pa.Table, request: ModelRequest, households: Coded, known: KnownColumns
) -> Roles:
    output = output_columns(request, table.column_names)
    if request.household not in (request.columns or output) and households.size == table.num_rows:
        output = [name for name in output if name != request.household]
    named = {name for names in named_columns(request).values() for name in names}
    declared = {request.household, request.stratum, *request.categorical}
    declared -= {*known.stated.named("identifier")} - {request.household}
    suspects = [name for name in output if name not in declared]
    identifiers = [name for name in suspects if _identifies(name, table[name], households, known)]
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
    age = request.age or _find_age(table.select(free), known)
    sex = request.sex or next((name for name in free if is_sex(name, table[name], known)), None)
    return Roles(output, replaced, modelled, age, sex)


def _find_age(table: pa.Table, known: KnownColumns) -> str | None:
    """The column that is called so, or else one that is nearly, and that spans a lifetime."""
    wordings: dict[str, Wording] = {name: Wording.of(name, known) for name in table.column_names}
    for name, wording in wordings.items():
        if any(map(_AGE.fullmatch, wording.texts)):
            return name
    for name in (name for name, wording in wordings.items() if wording.says(_LIKE_AGE)):
        ages = to_amounts(pc.unique(table[name]))
        ages = ages[ages >= 0]
        if len(ages) and _OLDEST[0] <= ages.max() <= min(_OLDEST[1], 2 * len(ages)):
            return name
    return None


def _identifies(name: str, column: pa.ChunkedArray, households: Coded, known: KnownColumns) -> bool:
    """Text of which much is one household's own cannot be drawn again either, whatever it is."""
    if direct_identifier(name, column, known, households):
        return True
    if known.of(name).role or not is_text(column) or column.null_count == len(column):
        return False
    is_numbers = np.mean(np.isnan(to_amounts(pc.unique(column).drop_null()))) < 0.5
    return not is_numbers and _own_share(column, households) >= _MOSTLY_PERSONAL


def _own_share(column: pa.ChunkedArray, households: Coded) -> float:
    """The share of filled cells whose value one household alone has."""
    coded = code_column(column)
    holders = count_people(coded, households)[coded.codes[~coded.is_missing()]]
    return np.count_nonzero(holders == 1) / max(len(holders), 1)


def with_ids(request: ModelRequest, table: ReadableTable) -> ModelRequest:
    """With the description's weight and household, unless the request gives them another part."""
    taken = {request.weight, request.household, *chain(*named_columns(request).values())}
    weight, household = request.weight, request.household
    if weight is None and (stated := stated_weight(table.columns, table.known)) not in taken:
        weight = stated
    if household is None and (found := find_household(table)) not in taken:
        household = found if found in (request.columns or ()) else None
    return request.model_copy(update={"weight": weight, "household": household})


def with_described_codes(
    request: ModelRequest, description: Description, real: pa.Table
) -> ModelRequest:
    """Categories are copied as they are, so proposed codes must be ones that many people share."""
    households = households_of(real, request.household)
    codes = [
        column.name
        for column in description.columns
        if column.name in description.codes
        and ("scale" in column.stated or _own_share(real[column.name], households) < _RARE_CODES)
    ]
    return with_codes(request, codes)
