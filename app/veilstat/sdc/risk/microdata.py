"""The columns that an assessment needs, coded. They are read a few at a time, to bound memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from veilstat.core.arrays import Floats, Integers
from veilstat.core.coding import Coded, code_column, code_values
from veilstat.core.conversion import is_ordered, to_weights
from veilstat.core.description import KnownColumns
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.description.identifiers import direct_identifier
from veilstat.sdc.risk.schemas import TRACK_FIELDS, Cell, DirectIdentifier, RiskRequest

ReadColumn = Callable[[str], pa.ChunkedArray]


@dataclass(frozen=True)
class CodedVariable:
    name: str
    coded: Coded
    values: pa.Array
    """The value of each code."""

    @property
    def ordered(self) -> bool:
        return is_ordered(self.values)

    def codes_of(self, cells: Sequence[Cell]) -> Integers:
        """-1 for a value that no row has."""
        try:
            texts = (pa.array([cell]).cast(pa.string()) for cell in cells)  # or 5 would be a date
            values = [text.cast(self.values.type) for text in texts]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InvalidRequest(
                f"A record's value for {self.name!r} does not fit that column's type. Write it as "
                "the column has it, with dates as 2021-04-03.",
                field="records",
            ) from None
        places = pc.index_in(pa.chunked_array(values, self.values.type), value_set=self.values)
        codes: Integers = places.fill_null(-1).to_numpy()
        return codes


@dataclass(frozen=True)
class Microdata:
    keys: Sequence[CodedVariable]
    sensitive: Sequence[CodedVariable]
    weights: Floats | None
    households: Coded | None
    units: Coded | None
    clusters: Coded | None
    identifiers: list[DirectIdentifier]
    track: Mapping[str, CodedVariable]
    """By the request's field: the latitude, longitude and time, where they are named."""

    @property
    def key_codes(self) -> list[Coded]:
        return [key.coded for key in self.keys]

    def code_records(self, records: Sequence[Mapping[str, Cell]]) -> Integers:
        """A row of codes for each key."""
        codes = np.empty((len(self.keys), len(records)), dtype=np.intp)
        for row, key in zip(codes, self.keys, strict=True):
            row[:] = key.codes_of([record[key.name] for record in records])
        return codes


def read_microdata(
    names: Sequence[str], read: ReadColumn, request: RiskRequest, known: KnownColumns
) -> Microdata:
    """`names` are all of the table's columns, since any of them may be a direct identifier."""
    unit = request.privacy_unit
    read_early = {} if unit is None else {unit: read(unit)}
    units = None if unit is None else code_column(read_early[unit])
    wanted = {name for field, name in request.named_columns() if field != "weight"}
    variables: dict[str | None, CodedVariable] = {}
    identifiers, weights = [], None
    for name in names:
        column = read_early.pop(name) if name in read_early else read(name)
        if name != request.household and (found := direct_identifier(name, column, known, units)):
            identifiers.append(found)
        if name in wanted:
            variables[name] = CodedVariable(name, *code_values(column))
        if name == request.weight:
            weights = to_weights(pa.table({name: column}), name)
    households, clusters = (variables.get(name) for name in (request.household, request.cluster))
    return Microdata(
        keys=[variables[name] for name in request.quasi_identifiers],
        sensitive=[variables[name] for name in request.sensitive],
        weights=weights,
        households=households.coded if households else None,
        units=units,
        clusters=clusters.coded if clusters else None,
        identifiers=identifiers,
        track={f: variables[name] for f, name in request.named_columns() if f in TRACK_FIELDS},
    )
