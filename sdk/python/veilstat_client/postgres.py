"""PostgreSQL's COPY, which is several times as fast as fetching rows, rewritten as Parquet."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from veilstat_client.errors import UnreadableSource

_BATCH_BYTES = 2**24
_LARGEST_EXACT = 2.0**53


class _Kind(NamedTuple):
    type: pa.DataType
    sql: str = "{}"


_KINDS = {
    "bool": _Kind(pa.bool_()),
    **dict.fromkeys(["int2", "int4", "int8", "oid"], _Kind(pa.int64())),
    **dict.fromkeys(["float4", "float8", "numeric"], _Kind(pa.float64())),
    "money": _Kind(pa.float64(), "{}::numeric"),
    "interval": _Kind(pa.float64(), "extract(epoch FROM {})"),
    "date": _Kind(pa.date32()),
    "timestamp": _Kind(pa.timestamp("us")),
    # The session's time zone stays as it is, since the query may depend on it.
    "timestamptz": _Kind(pa.timestamp("us"), "{} AT TIME ZONE 'UTC'"),
}


def copy_as_parquet(connection: Any, sql: str, file: IO[bytes]) -> None:
    """`connection` is psycopg's. Types come from the query's description, never from its rows."""
    for setting in ("DateStyle = ISO", "extra_float_digits = 3", "client_encoding = UTF8"):
        connection.execute(f"SET LOCAL {setting}")
    query = f"(\n{sql}\n) AS query"
    # A prepared statement, as one with binary results is, cannot be several statements.
    columns = connection.execute(f"SELECT * FROM {query} LIMIT 0", binary=True).description  # noqa: S608
    kinds = {f"c{n}": _kind(connection, column) for n, column in enumerate(columns)}
    selected = ", ".join(kind.sql.format(alias) for alias, kind in kinds.items())
    copy = f"COPY (SELECT {selected} FROM {query}({', '.join(kinds)})) TO STDOUT (FORMAT csv)"  # noqa: S608
    schema = pa.schema(
        zip((c.name for c in columns), (k.type for k in kinds.values()), strict=True)
    )
    with pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for batch in _batches(connection, copy):
            texts = _parsed(batch, [*kinds]).columns
            typed = [_typed(*parts) for parts in zip(texts, schema, columns, strict=True)]
            writer.write_table(pa.table(typed, schema=schema))


def _kind(connection: Any, column: Any) -> _Kind:
    known = connection.adapters.types.get(column.type_code)
    if known is None:
        return _Kind(pa.string())
    if known.array_oid == column.type_code:
        return _Kind(pa.string(), "to_json({})")
    if known.name == "numeric" and column.scale == 0:
        return _Kind(pa.decimal128(column.precision) if column.precision <= 38 else pa.string())
    return _KINDS.get(known.name, _Kind(pa.string()))


def _batches(connection: Any, copy: str) -> Iterator[bytearray]:
    """Each holds whole rows, after an empty line that keeps a first U+FEFF from being dropped."""
    batch = bytearray(b"\n")
    with connection.cursor().copy(copy) as rows:
        for row in rows:
            batch += row
            if len(batch) > _BATCH_BYTES:
                yield batch
                batch = bytearray(b"\n")
    if len(batch) > 1:
        yield batch


def _parsed(batch: bytearray, names: list[str]) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(batch)),
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=1, block_size=len(batch) + 1, use_threads=False
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )


def _typed(texts: pa.ChunkedArray, field: pa.Field, column: Any) -> pa.ChunkedArray:
    if field.type == pa.bool_():
        return pc.equal(texts, "t")
    try:
        values = texts.cast(field.type)
    except pa.ArrowInvalid as error:
        raise UnreadableSource(
            f"Column {field.name!r} has a value that Veilstat cannot store ({error}). Make it "
            "NULL in the query, or cast the column to text."
        ) from None
    is_rounded = field.type == pa.float64() and column.type_display.startswith("numeric")
    if is_rounded and pc.any(pc.greater_equal(pc.abs(values), _LARGEST_EXACT)).as_py():
        raise UnreadableSource(
            f"Column {field.name!r} has numbers with too many digits to keep. Cast it to bigint "
            "or text if they are ids, or else to float8."
        )
    return values
