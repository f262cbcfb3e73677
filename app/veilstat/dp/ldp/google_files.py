"""Reads the CSV files of Google's RAPPOR: params, reports, counts and map."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from veilstat.core.columns import MAX_COLUMNS, ColumnType
from veilstat.core.errors import InvalidRequest, TooLarge
from veilstat.dp.ldp.candidates import check_candidates
from veilstat.dp.ldp.tally import Counts, Tally
from veilstat.engines.connection import ROWS_TABLE, connect, storage_name
from veilstat.engines.settings import EngineSettings
from veilstat.ingest.cells import literal
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import read_table
from veilstat.ingest.stored import workspace
from veilstat_client.randomizers import MAX_VALUES, Rappor

_MOST_REPORTS = 10**12
_BITS_AT_ONCE = 2**24
_PARAMS = dict.fromkeys("khm", ColumnType.INTEGER) | dict.fromkeys("pqf", ColumnType.NUMBER)


@dataclass(frozen=True)
class GoogleFile:
    path: Path
    settings: EngineSettings

    def params(self) -> dict[str, float]:
        table = self._table("params", _PARAMS, has_header=True, most_rows=1)
        _refuse_gaps(table)
        return dict(table.to_pylist()[0])

    def reports(self, rappor: Rappor) -> Tally:
        """Takes `cohort` and `irr` alone: the other columns name the client and its true bits."""
        types = {"cohort": ColumnType.INTEGER, "irr": ColumnType.TEXT}
        tally = Tally.empty(rappor)
        for part in self._parts("reports", types, True, rows=_BITS_AT_ONCE // (rappor.k + 64)):
            cohorts, texts = part["cohort"].fill_null(-1).to_numpy(), part["irr"].fill_null("")
            rule = f"cohort must be from 0 to {rappor.m - 1}"
            _require((cohorts >= 0) & (cohorts < rappor.m), rule, tally.reports)
            is_binary = pc.match_substring_regex(texts, "^[01]*$").to_numpy(zero_copy_only=False)
            rule = f"irr must be {rappor.k} digits, each 0 or 1, with its leading zeros"
            is_whole = pc.binary_length(texts).to_numpy() == rappor.k
            _require(is_binary & is_whole, rule, tally.reports)
            digits = np.frombuffer("".join(texts.to_pylist()).encode(), np.uint8)
            bits = digits.reshape(-1, rappor.k)[:, ::-1] == ord("1")
            packed = np.packbits(bits, axis=1, bitorder="little")[:, ::-1]
            tally += Tally.of_bits(rappor, cohorts, packed)
        return tally

    def counts(self, rappor: Rappor) -> Tally:
        names = ["reports", *(f"bit {bit}" for bit in range(rappor.k))]
        types = dict.fromkeys(names, ColumnType.INTEGER)
        table = self._table("counts", types, has_header=False, most_rows=rappor.m)
        if len(table) != rappor.m:
            detail = f"The file has {len(table)} rows. It needs one for each of {rappor.m} cohorts."
            raise InvalidRequest(detail, field="file")
        counts = _integers(table)
        sane = (counts >= 0) & (counts <= counts[:, :1]) & (counts <= _MOST_REPORTS)
        _require(sane.all(axis=1), "each count must be from 0 to the total that starts the row")
        return Tally(counts)

    def candidate_map(self, rappor: Rappor) -> tuple[list[str], Counts]:
        """The positions are taken as given, so reports hashed in another way decode too."""
        names = [f"position {number + 1}" for number in range(rappor.m * rappor.h)]
        types = {"candidate": ColumnType.TEXT} | dict.fromkeys(names, ColumnType.INTEGER)
        table = self._table("map", types, has_header=False, most_rows=MAX_VALUES)
        candidates = table["candidate"].fill_null("").to_pylist()
        check_candidates(rappor, candidates)
        positions = _integers(table.select(names)) - 1
        in_cohort = positions // rappor.k == np.repeat(np.arange(rappor.m), rappor.h)
        rule = f"each cohort in turn must have {rappor.h} values of cohort * {rappor.k} + bit + 1"
        _require(in_cohort.all(axis=1), rule)
        return candidates, positions

    def _table(
        self, kind: str, types: Mapping[str, ColumnType], *, has_header: bool, most_rows: int
    ) -> pa.Table:
        parts = []
        for part in self._parts(kind, types, has_header, rows=most_rows + 1):
            parts.append(part)
            if sum(map(len, parts)) > most_rows:
                detail = f"The file has too many rows: this {kind} file may have {most_rows:,}."
                raise InvalidRequest(detail, field="file")
        return pa.Table.from_batches(parts)

    def _parts(
        self, kind: str, types: Mapping[str, ColumnType], has_header: bool, *, rows: int
    ) -> Iterator[pa.RecordBatch]:
        if len(types) > MAX_COLUMNS:
            raise TooLarge(f"A {kind} file of this collection has over {MAX_COLUMNS:,} columns.")
        options = ReadOptions(types=dict(types), names=None if has_header else list(types))
        settings = self.settings
        with workspace(settings) as work:
            stored = work / "upload.duckdb"
            try:
                table = read_table(
                    self.path, stored, filename=kind, options=options, settings=settings
                )
            except InvalidRequest as fault:
                shape = ", ".join(types) if has_header else f"{len(types)} of them and no header"
                detail = f"This is not a {kind} file for this collection (columns: {shape})."
                raise InvalidRequest(f"{detail} {_cause(fault)}", field="file") from None
            if not table.rows:
                raise InvalidRequest(f"The {kind} file has no rows.", field="file")
            names = [column.name.lower() for column in table.columns]
            columns = ", ".join(storage_name(names.index(name)) for name in types)
            memory = settings.upload_memory
            with connect(directories=[work], spill_dir=work, memory_bytes=memory) as connection:
                connection.execute(f"ATTACH {literal(str(stored))} AS upload (READ_ONLY)")
                wanted = connection.sql(f"FROM upload.{ROWS_TABLE}").select(columns)
                for part in wanted.to_arrow_reader(rows):
                    yield part.rename_columns(list(types))


def _cause(fault: InvalidRequest) -> str:
    """The reader's message without its advice on datasets and options, which are not to be had."""
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z])", fault.detail)
    return " ".join([cause, *(text for text in advice if not re.search("option|dataset", text))])


def _integers(table: pa.Table) -> Counts:
    _refuse_gaps(table)
    return np.column_stack([column.to_numpy() for column in table.columns])


def _refuse_gaps(table: pa.Table) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count:
            _require(column.is_valid().to_numpy(), f"{name} is missing")


def _require(holds: ArrayLike, rule: str, rows_before: int = 0) -> None:
    if not np.all(holds):
        row = rows_before + int(np.argmin(holds)) + 1
        raise InvalidRequest(f"Row {row:,} of the data: {rule}. Nothing was stored.", field="file")
