"""The process's connections to Spark Connect."""

import atexit
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

import structlog
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger
from pyspark.sql.connect.client import DefaultChannelBuilder
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from veilstat.core.errors import ClusterFailed
from veilstat.engines.settings import EngineSettings
from veilstat.engines.spark.deadline import Deadline, is_late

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
# A driver that cannot even set an option is not waited for as long as a query is.
_GREETING_SECONDS, _PARTING_SECONDS = 30, 10
_ADVICE = {
    "PARQUET_TYPE_ILLEGAL": "Spark cannot read a column's type, such as times in nanoseconds.",
    "PATH_NOT_FOUND": "Give the path as the cluster sees it.",
}

# The client writes failures to standard error, and their texts can quote a row.
for _name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
    PySparkLogger.getLogger(_name).disabled = True


class _Connection:
    def __init__(self, url: str) -> None:
        self.deadline = Deadline()
        address = DefaultChannelBuilder(url)
        # In a session that the address named, a query would read another query's table.
        address.set(address.PARAM_SESSION_ID, str(uuid4()))
        address.add_interceptor(self.deadline)
        self.spark = SparkSession(address)
        for_a_second = DefaultPolicy(max_retries=3, recognize_server_retry_delay=False)
        self.spark.client.set_retry_policies([for_a_second])
        atexit.register(self.spark.client.close)  # left to the garbage collector, it never returns

    def close(self) -> None:
        """Stops whatever still runs in the session. The caller need not wait for the driver."""
        threading.Thread(target=self._part, name="spark-close", daemon=False).start()

    def _part(self) -> None:
        self.deadline.at = time.monotonic() + _PARTING_SECONDS
        with suppress(PySparkException):
            self.spark.client.release_session()
        self.spark.client.close()
        atexit.unregister(self.spark.client.close)


_idle: defaultdict[str, list[_Connection]] = defaultdict(list)


@contextmanager
def borrowed_session(settings: EngineSettings) -> Iterator[SparkSession]:
    """One that has just answered, for the caller alone and until a query's time is up.

    Sessions are reused, since Spark keeps compiled code in them.
    """
    url = settings.spark_url.get_secret_value() if settings.spark_url else ""
    ends = time.monotonic() + settings.query_seconds
    greeted_by = min(time.monotonic() + _GREETING_SECONDS, ends)
    with _without_error_texts():
        idle = _still_open(_idle[url], greeted_by)
        connection = idle or _Connection(url)
        try:
            if idle is None:
                connection.deadline.at = greeted_by
                for option, value in (_OPTIONS | {_MARK: "true"}).items():
                    connection.spark.conf.set(option, value)
            connection.deadline.at = ends
            yield connection.spark
        except BaseException:
            connection.close()  # a call may still be running in it, and replace the next one's view
            raise
        _idle[url].append(connection)


def _still_open(connections: list[_Connection], greeted_by: float) -> _Connection | None:
    """A session expires, or goes with its server. Its options would then be lost too."""
    with suppress(IndexError):
        while connection := connections.pop():
            connection.deadline.at = greeted_by
            with suppress(PySparkException):
                if connection.spark.conf.get(_MARK, None):
                    return connection
            connection.close()
    return None


@contextmanager
def _without_error_texts() -> Iterator[None]:
    """Spark's messages quote values and paths. Only the name of the error's kind is passed on."""
    try:
        yield
    except PySparkException as error:
        if is_late(error):
            log.warning("spark_failed", condition="TIME_LIMIT")
            raise ClusterFailed(
                "Spark did not answer in time. Check its driver, or raise VEILSTAT_QUERY_SECONDS."
            ) from None
        kind = error.getCondition() or type(error).__name__
        log.warning("spark_failed", condition=kind)
        advice = _ADVICE.get(kind, "The cluster's log says more.")
        raise ClusterFailed(f"Spark failed with {kind}. {advice}") from None
