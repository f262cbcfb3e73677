"""These need no cluster: a driver that stops answering is played on loopback."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from uuid import uuid4

import grpc
import pytest
from pyspark.sql.connect import proto
from pyspark.sql.connect.proto import base_pb2_grpc

from veilstat.core.errors import ClusterFailed
from veilstat.engines.spark.cluster import borrowed_session
from veilstat_server.settings import Settings

PATIENCE = 60


class Driver(base_pb2_grpc.SparkConnectServiceServicer):
    """Answers questions on options while `greets`, and nothing else until the test is over."""

    def __init__(self):
        self.greets, self.over, self.released = True, threading.Event(), threading.Event()

    def Config(self, request, context):  # noqa: N802
        if not self.greets:
            self.stall(request, context)
        asked = [*request.operation.get.keys, *request.operation.get_option.keys]
        asked += [pair.key for pair in request.operation.get_with_default.pairs]
        values = {"veilstat.has_options": "true"}
        pairs = [proto.KeyValue(key=key, value=values.get(key)) for key in asked]
        return proto.ConfigResponse(session_id=request.session_id, pairs=pairs)

    def ReleaseSession(self, request, context):  # noqa: N802
        self.released.set()
        self.stall(request, context)

    def stall(self, request, context):
        self.over.wait(2 * PATIENCE)
        context.abort(grpc.StatusCode.ABORTED, "over")

    AnalyzePlan = ExecutePlan = ReattachExecute = ReleaseExecute = Interrupt = stall


@pytest.fixture
def driver(monkeypatch):
    played, idle = Driver(), defaultdict(list)
    monkeypatch.setattr("veilstat.engines.spark.cluster._idle", idle)
    with ThreadPoolExecutor(16) as threads:
        server = grpc.server(threads)
        base_pb2_grpc.add_SparkConnectServiceServicer_to_server(played, server)
        played.url = f"sc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}/"
        server.start()
        yield played
        played.over.set()
        for connection in chain(*idle.values()):
            connection.close()
        for thread in threading.enumerate():
            if thread.name == "spark-close":
                thread.join()
        server.stop(None).wait()


def failure_of(settings, work):
    def borrow():
        with borrowed_session(settings) as spark:
            work(spark)

    threads = ThreadPoolExecutor()
    try:
        return threads.submit(borrow).exception(PATIENCE)
    finally:
        threads.shutdown(wait=False)


@pytest.mark.parametrize(
    "work", [lambda spark: spark.sql("SELECT 1"), lambda spark: spark.range(1).schema]
)
def test_a_call_that_gets_no_answer_ends_at_the_time_limit(driver, work):
    failure = failure_of(Settings(spark_url=driver.url, query_seconds=0.5), work)
    assert isinstance(failure, ClusterFailed)
    assert "in time" in failure.detail


@pytest.mark.parametrize("has_idle_session", [False, True])
def test_a_driver_that_does_not_even_greet_is_given_up_sooner(
    driver, monkeypatch, has_idle_session
):
    settings = Settings(spark_url=driver.url)
    if has_idle_session:
        assert failure_of(settings, id) is None
    driver.greets = False
    monkeypatch.setattr("veilstat.engines.spark.cluster._GREETING_SECONDS", 0.3)
    assert isinstance(failure_of(settings, id), ClusterFailed)


def test_a_session_whose_work_failed_is_ended_on_the_driver(driver):
    assert isinstance(failure_of(Settings(spark_url=driver.url), lambda _: 1 / 0), ArithmeticError)
    assert driver.released.wait(PATIENCE)


def test_two_queries_never_share_a_session_even_if_the_address_names_one(driver):
    """Each would read the table that the other had opened last."""
    settings = Settings(spark_url=f"{driver.url};session_id={uuid4()}")
    with borrowed_session(settings) as first, borrowed_session(settings) as second:
        assert first.session_id != second.session_id


def test_jobs_reuse_a_session_although_each_has_its_own_folder(driver, tmp_path):
    sessions = set()
    for folder in "ab":
        with borrowed_session(Settings(spark_url=driver.url, data_dir=tmp_path / folder)) as spark:
            sessions.add(spark.session_id)
    assert len(sessions) == 1
