"""Lists what was assumed about a file, and records the witnesses that its table cannot show."""

from collections.abc import Iterator, Sequence

import duckdb

from veilstat.core.columns import ColumnType
from veilstat.ingest.assumptions import SAMPLED_WITNESSES, SMALL_TABLE_UNITS, Assumption, Sign
from veilstat.ingest.cells import Cells
from veilstat.ingest.columns import ColumnDraft
from veilstat.ingest.doubts import Witnesses
from veilstat.ingest.inference import is_allowed, is_customary, is_unproven, rival_conventions
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.spellings import Numeral, spellings, widest_spellings

_FIRST_ROWS = 10_000
_SIGNS: dict[ColumnType, tuple[Sign, ColumnType]] = {
    ColumnType.NUMBER: ("fraction", ColumnType.INTEGER),
    ColumnType.TIMESTAMP: ("time", ColumnType.DATE),
}


def find_assumptions(
    witnesses: Witnesses,
    cells: Cells,
    drafts: Sequence[ColumnDraft],
    options: ReadOptions,
    rows: int,
) -> list[Assumption]:
    assumptions = [*cells.assumptions, *_conventions(drafts, options, cells.reading.separator)]
    is_open = any(is_unproven(draft, options) for draft in drafts)
    for draft in drafts:
        assumptions += () if draft.wanted else _of_column(draft, options, is_open=is_open)
    sought = [assumption for assumption in assumptions if assumption.witness_sql]
    # The file is opened again only for what the stored values do not show in plenty.
    signed = [assumption for assumption in sought if assumption.sign]
    plain = set(signed)
    if signed and rows > SMALL_TABLE_UNITS:
        counts = witnesses.count_units([*map(witnesses.condition, signed)], SAMPLED_WITNESSES)
        plain = {one for one, n in zip(signed, counts, strict=True) if n >= SAMPLED_WITNESSES}
    sought = [assumption for assumption in sought if assumption not in plain]
    sampled = _with_witnesses(witnesses.connection, cells, sought, rows)
    found = (sampled.get(assumption, assumption) for assumption in assumptions)
    # An encoding that no row speaks for was guessed from the header.
    return [one for one in found if one.rows or one.subject != "encoding"]


def _of_column(draft: ColumnDraft, options: ReadOptions, *, is_open: bool) -> Iterator[Assumption]:
    """`is_open` says that some column has its convention by custom, or from the others."""
    source, kind = draft.source, draft.type
    typed = Assumption(subject="type", value=kind.value, column=draft.name, sign="value")
    if source.presence_sql:
        yield typed.model_copy(update={"subject": "column", "witness_sql": source.presence_sql})
    if draft.required and not source.is_narrowed:
        return
    if kind is ColumnType.TEXT:
        allowed = (s.convention for s in widest_spellings() if is_allowed(s, draft, options))
        if draft.examples:
            text = {"sign": "text", "rivals": (*dict.fromkeys(allowed),), "could_prove": is_open}
            yield typed.model_copy(update=text)
        return
    if source.unquoted_sql:
        yield typed.model_copy(update={"sign": None, "witness_sql": source.unquoted_sql})
    if kind not in _SIGNS:
        yield typed
        return
    sign, narrower = _SIGNS[kind]
    witness = None
    if draft.spelling and not draft.required:
        convention = draft.spelling.convention
        alike = [s for s in spellings(declared=False) if s.convention == convention]
        witness = draft.fits_none_sql([s for s in alike if s.type is narrower][-1:])
    yield typed.model_copy(update={"sign": sign, "witness_sql": witness})


def _conventions(
    drafts: Sequence[ColumnDraft], options: ReadOptions, separator: str | None
) -> Iterator[Assumption]:
    """A column may borrow its convention from the others, and later files do."""
    for is_numeral, stated in ((True, options.decimal), (False, options.date_order)):
        users = [
            (draft, draft.spelling.convention)
            for draft in drafts
            if draft.spelling and draft.spelling.convention
            if isinstance(draft.spelling, Numeral) is is_numeral and not stated
        ]
        is_shared = len({convention for _, convention in users}) == 1
        for group in [users] if is_shared else [[user] for user in users]:
            columns = [draft for draft, _ in group]
            if is_shared and all(is_customary(draft, separator) for draft in columns):
                continue
            for rival in sorted({r for draft in columns for r in rival_conventions(draft)}):
                others = widest_spellings((rival,))
                yield Assumption(
                    subject="decimal" if is_numeral else "date_order",
                    value=group[0][1],
                    witness_sql=" OR ".join(draft.fits_none_sql(others) for draft in columns),
                )


def _with_witnesses(
    connection: duckdb.DuckDBPyConnection, cells: Cells, sought: Sequence[Assumption], rows: int
) -> dict[Assumption, Assumption]:
    """Samples evenly from the file's first tenth, or from all of it if that has too few."""
    sampled: dict[Assumption, Assumption] = {}
    for limit in sorted({min(max(_FIRST_ROWS, rows // 10), rows), rows}):
        if not sought:
            break
        marks = ", ".join(
            f"CASE WHEN {assumption.witness_sql} THEN row END AS w{n}"
            for n, assumption in enumerate(sought)
        )
        samples = ", ".join(
            f"(count(w{n}), min_by(w{n}, hash(w{n}), {SAMPLED_WITNESSES}))"
            for n in range(len(sought))
        )
        first = f"SELECT row_number() OVER () AS row, * FROM {cells.sql} LIMIT {limit}"  # noqa: S608
        [found] = connection.execute(
            f"SELECT {samples} FROM (SELECT {marks} FROM ({first}))"  # noqa: S608
        ).fetchall()
        for assumption, (count, sample) in zip(sought, found, strict=True):
            is_widespread = count * SMALL_TABLE_UNITS >= rows
            update = {"rows": (*sorted(sample or ()),), "is_widespread": is_widespread}
            sampled[assumption] = assumption.model_copy(update=update)
        sought = [assumption for assumption in sought if not sampled[assumption].is_widespread]
    return sampled
