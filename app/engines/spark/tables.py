"""Opens a registered table as it is at this moment."""

import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.connect.session import SparkSession
from sqlglot import exp

from app.engines.connection import storage_name
from app.engines.duck import engine_for
from app.engines.session import MAX_ROWS, Session, Statement
from app.engines.spark.cluster import connected, without_error_texts
from app.engines.spark.columns import reading_of
from app.engines.spark.dialect import for_spark
from app.engines.spark.locations import Location
from app.errors import Conflict, InvalidRequest, TooLarge
from app.policy.columns import Column
from app.settings import Settings


class ClusterSession(Session):
    is_frozen = False

    def __init__(self, spark: SparkSession, settings: Settings, rows: DataFrame) -> None:
        self._spark, self._settings = spark, settings
        self.views: list[str] = []
        self._rows = self._view_of(rows)

    def rows(self) -> exp.Table:
        return exp.table_(self._rows)

    def provide(self, name: str, table: pa.Table) -> exp.Table:
        given = self._spark.createDataFrame(table).hint("broadcast")
        return exp.table_(self._view_of(given), alias=name)

    def run(self, statement: Statement) -> pa.Table:
        found = self._spark.sql(*for_spark(statement)).toArrow()
        return found.cast(pa.schema(field.with_type(_plain(field.type)) for field in found.schema))

    def embedded(self) -> AbstractContextManager[Session]:
        return engine_for(self._settings).session()

    def _view_of(self, frame: DataFrame) -> str:
        name = f"veilstat_{uuid.uuid4().hex}"
        frame.createTempView(name)
        self.views.append(name)
        return name


def find_columns(settings: Settings, location: Location) -> tuple[list[Column], list[str]]:
    """The columns that can be read, and the names of the others. No row is read."""
    with without_error_texts():
        fields = _frame(connected(settings), location).schema.fields
    for name, times in Counter(field.name.casefold() for field in fields).items():
        if times > 1:
            raise InvalidRequest(f"The table has {times} columns named {name!r}. Rename them.")
    readings = {field.name: reading_of(field.dataType) for field in fields}
    return (
        [Column(name, reading.type) for name, reading in readings.items() if reading],
        [name for name, reading in readings.items() if not reading],
    )


def check_table(settings: Settings, location: Location, columns: Sequence[Column]) -> None:
    """Raises unless the cluster answers and the table still has these columns. No row is read."""
    with without_error_texts():
        _stored_form(_frame(connected(settings), location), columns)


@contextmanager
def open_table(
    settings: Settings, location: Location, columns: Sequence[Column]
) -> Iterator[ClusterSession]:
    with without_error_texts():
        spark = connected(settings)
        rows = _stored_form(_frame(spark, location), columns)
        session = ClusterSession(spark, settings, rows)
        try:
            with _time_limit(spark, settings.query_seconds):
                # A sum that overflowed would fail at a point that the analyst can steer.
                count = exp.select(exp.Count(this=exp.Star())).from_(session.rows())
                if session.one_row(Statement(count))[0] > MAX_ROWS:
                    raise TooLarge(f"A table may have {MAX_ROWS:,} rows. Register a part of it.")
                yield session
        finally:
            with suppress(PySparkException):
                for view in session.views:
                    spark.catalog.dropTempView(view)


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
        cells.append(f"{reading.sql.format(f'cell_{place}')} AS {storage_name(position)}")
    return frame.toDF(*(f"cell_{place}" for place in range(len(fields)))).selectExpr(*cells)


@contextmanager
def _time_limit(spark: SparkSession, seconds: float) -> Iterator[None]:
    tag, ended = uuid.uuid4().hex, threading.Event()

    def watch() -> None:
        wait = seconds
        while not ended.wait(wait):
            with suppress(PySparkException):
                spark.interruptTag(tag)
            wait = 1  # the limit may pass between two statements

    spark.addTag(tag)  # for this thread alone
    threading.Thread(target=watch, name="spark-watch", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        spark.removeTag(tag)


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type that DuckDB gives."""
    if pa.types.is_integer(kind):
        return pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")
    return pa.string() if pa.types.is_large_string(kind) else kind
