"""The process's connections to Spark Connect."""

import atexit
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from app.errors import ClusterFailed
from app.settings import Settings

log = structlog.get_logger()

# What the SQL's meaning rests on, whatever the cluster's defaults are.
_OPTIONS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.legacy.exponentLiteralAsDecimal.enabled": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.parser.manageParserCaches": "true",
    "spark.sql.parser.parserDfaCacheFlushRatio": "10",
    "spark.sql.session.timeZone": "UTC",
    # A retried task may read other rows. Its readers must then all start again.
    "spark.sql.shuffle.orderIndependentChecksum.enabled": "true",
    "spark.sql.shuffle.orderIndependentChecksum.enableFullRetryOnMismatch": "true",
    # One row in a folder of its own must not change a column's type.
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
}
_MARK = "veilstat.has_options"
_ADVICE = {
    "PARQUET_TYPE_ILLEGAL": "Spark cannot read a column's type, such as times in nanoseconds.",
    "PATH_NOT_FOUND": "Give the path as the cluster sees it.",
}

# The client writes failures to standard error, and their texts can quote a row.
for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
    PySparkLogger.getLogger(_name).disabled = True

_idle: defaultdict[Settings, list[SparkSession]] = defaultdict(list)


@contextmanager
def borrowed_session(settings: Settings) -> Iterator[SparkSession]:
    """One that has just answered, for the caller alone. Spark keeps compiled code in a session."""
    with _without_error_texts():
        spark = _still_open(_idle[settings]) or _connect(settings)
        try:
            with _time_limit(spark, settings.query_seconds):
                yield spark
        except BaseException:
            _close(spark)  # a call may still be running in it, and replace the next user's view
            raise
        _idle[settings].append(spark)


def _still_open(sessions: list[SparkSession]) -> SparkSession | None:
    """A session expires, or goes with its server. Its options would then be lost too."""
    with suppress(IndexError):
        while spark := sessions.pop():
            with suppress(PySparkException):
                if spark.conf.get(_MARK, None):
                    return spark
            _close(spark)
    return None


@contextmanager
def _without_error_texts() -> Iterator[None]:
    """Spark's messages quote values and paths. Only the name of the error's kind is passed on."""
    try:
        yield
    except PySparkException as error:
        kind = error.getCondition() or type(error).__name__
        log.warning("spark_failed", condition=kind)
        advice = _ADVICE.get(kind, "The cluster's log says more.")
        raise ClusterFailed(f"Spark failed with {kind}. {advice}") from None


@contextmanager
def _time_limit(spark: SparkSession, seconds: float) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        wait = seconds
        while not ended.wait(wait):
            with suppress(PySparkException):
                spark.interruptAll()
            wait = 0.5  # the limit may pass between two statements

    watcher = threading.Thread(target=watch, name="spark-watch", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()


def _connect(settings: Settings) -> SparkSession:
    spark = SparkSession(settings.spark_url.get_secret_value() if settings.spark_url else "")
    spark.client.set_retry_policies([DefaultPolicy(max_retries=3)])  # a second, not ten minutes
    atexit.register(spark.client.close)  # left to the garbage collector, closing never returns
    try:
        for option, value in (_OPTIONS | {_MARK: "true"}).items():
            spark.conf.set(option, value)
    except PySparkException:
        _close(spark)
        raise
    return spark


def _close(spark: SparkSession) -> None:
    atexit.unregister(spark.client.close)
    with suppress(PySparkException):
        spark.client.release_session()
    spark.client.close()
