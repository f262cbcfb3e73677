"""Opens a registered table as it is at this moment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.connect.session import SparkSession
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.core.errors import Conflict, InvalidRequest, TooLarge
from veilstat.engines.connection import storage_name
from veilstat.engines.duck import engine_for
from veilstat.engines.exact import count_rows
from veilstat.engines.session import MAX_ROWS, Session, Statement
from veilstat.engines.settings import EngineSettings
from veilstat.engines.spark.cluster import borrowed_session
from veilstat.engines.spark.columns import reading_of
from veilstat.engines.spark.dialect import for_spark
from veilstat.engines.spark.locations import Location

_SOURCE_VIEW, _ROWS_VIEW = "source_table", "stored_rows"
# A view's cell or a file may be unreadable. If a filter decided whether it is read, the failure
# would tell the analyst about that row. Spark neither defers nor filters ahead of an expression
# that depends on the task.
_ON_EVERY_ROW = "IF(spark_partition_id() >= 0, {}, NULL)"
# Fused into one Java method, a larger statement runs slowly and can fill the driver's memory.
_MOST_NODES_FUSED = 500


class ClusterSession(Session):
    is_frozen = False
    streams = False
    masks_rows = False

    def __init__(self, spark: SparkSession, settings: EngineSettings) -> None:
        self._spark, self._settings = spark, settings
        self._rows_found: int | None = None

    def rows(self) -> exp.Table:
        return exp.table_(_ROWS_VIEW)

    def provide(self, name: str, table: pa.Table) -> exp.Table:
        self._spark.createDataFrame(table).hint("broadcast").createOrReplaceTempView(name)
        return exp.table_(name)

    def run(self, statement: Statement) -> pa.Table:
        sql, parameters = for_spark(statement)
        is_small = sum(1 for _ in statement.select.walk()) <= _MOST_NODES_FUSED
        self._spark.conf.set("spark.sql.codegen.wholeStage", is_small)
        found = self._spark.sql(sql, parameters).toArrow()
        return found.cast(pa.schema(field.with_type(_plain(field.type)) for field in found.schema))

    def check_size(self) -> None:
        if self._rows_found is None:
            [self._rows_found] = count_rows(self, [], [])
        if self._rows_found > MAX_ROWS:
            raise TooLarge(f"A table may have {MAX_ROWS:,} rows. Register a part of it.")

    def embedded(self) -> AbstractContextManager[Session]:
        return engine_for(self._settings).session()


class RegisteredTable:
    """Found once, so that its cells stay in the places that its schema gives. No row is read."""

    def __init__(self, spark: SparkSession, settings: EngineSettings, location: Location) -> None:
        self._spark, self._settings = spark, settings
        # A frame is only a name, which Spark may look up anew. A view keeps what it was made of.
        _frame(spark, location).createOrReplaceTempView(_SOURCE_VIEW)
        self._frame = spark.table(_SOURCE_VIEW)

    def columns(self) -> tuple[list[Column], list[str]]:
        """Those that can be read, and the names of the others."""
        fields = self._frame.schema.fields
        for name, times in Counter(field.name.casefold() for field in fields).items():
            if times > 1:
                raise InvalidRequest(f"The table has {times} columns named {name!r}. Rename them.")
        readings = {field.name: reading_of(field.dataType) for field in fields}
        return (
            [Column(name, reading.type) for name, reading in readings.items() if reading],
            [name for name, reading in readings.items() if not reading],
        )

    def session(self, columns: Sequence[Column]) -> ClusterSession:
        """Raises unless the table still has these columns."""
        _stored_form(self._frame, columns).createOrReplaceTempView(_ROWS_VIEW)
        return ClusterSession(self._spark, self._settings)


@contextmanager
def registered_table(settings: EngineSettings, location: Location) -> Iterator[RegisteredTable]:
    with borrowed_session(settings) as spark:
        yield RegisteredTable(spark, settings, location)


def _frame(spark: SparkSession, location: Location) -> DataFrame:
    if location.kind == "folder":
        return spark.read.parquet(location.name)
    spark.catalog.refreshTable(location.name)  # or Spark would go by the files that it last saw
    return spark.read.table(location.name)


def _stored_form(frame: DataFrame, columns: Sequence[Column]) -> DataFrame:
    """Cells are taken by position, so that a column's name never enters SQL."""
    fields = frame.schema.fields
    places = {field.name: place for place, field in enumerate(fields)}
    cells = []
    for position, column in enumerate(columns):
        place = places.get(column.name)
        reading = None if place is None else reading_of(fields[place].dataType)
        if reading is None or reading.type is not column.type:
            raise Conflict(
                f"The table no longer has a column {column.name!r} of type {column.type}. Bring "
                "it back, or delete the dataset and register the table again."
            )
        cell = _ON_EVERY_ROW.format(reading.sql.format(f"cell_{place}"))
        cells.append(f"{cell} AS {storage_name(position)}")
    return frame.toDF(*(f"cell_{place}" for place in range(len(fields)))).selectExpr(*cells)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type that DuckDB gives."""
    if pa.types.is_integer(kind):
        return pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")
    return pa.string() if pa.types.is_large_string(kind) else kind
