"""The process's connection to Spark Connect."""

import atexit
import threading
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
    "spark.sql.legacy.parquet.nanosAsLong": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInRead": "CORRECTED",
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
}

# The client writes failures to standard error, and their texts can quote a row.
for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
    PySparkLogger.getLogger(_name).disabled = True

_CONNECTING = threading.Lock()
_sessions: dict[Settings, SparkSession] = {}


def connected(settings: Settings) -> SparkSession:
    """A session that has just answered. One is shared, since Spark keeps compiled code in it."""
    if (spark := _sessions.get(settings)) is not None:
        try:
            spark.conf.get("spark.sql.session.timeZone")
        except PySparkException:  # it has expired, or the server has restarted
            _forget(settings, spark)
    with _CONNECTING:
        if settings not in _sessions:
            _sessions[settings] = _connect(settings)
        return _sessions[settings]


@contextmanager
def without_error_texts() -> Iterator[None]:
    """Spark's messages quote values and paths. Only the name of the error's kind is passed on."""
    try:
        yield
    except PySparkException as error:
        kind = error.getCondition() or type(error).__name__
        log.warning("spark_failed", condition=kind)
        raise ClusterFailed(f"Spark failed with {kind}. The cluster's log says more.") from None


def _connect(settings: Settings) -> SparkSession:
    spark = SparkSession(settings.spark_url.get_secret_value() if settings.spark_url else "")
    spark.client.set_retry_policies([DefaultPolicy(max_retries=3)])  # a second, not ten minutes
    try:
        for option, value in _OPTIONS.items():
            spark.conf.set(option, value)
    except PySparkException:
        spark.client.close()
        raise
    atexit.register(spark.client.close)  # left to the garbage collector, closing never returns
    return spark


def _forget(settings: Settings, spark: SparkSession) -> None:
    with _CONNECTING:
        if _sessions.get(settings) is spark:
            del _sessions[settings]
            with suppress(PySparkException):
                spark.client.close()
