import os
from pathlib import Path

import pytest

from tests.support.service import Service
from veilstat_server.settings import Settings


@pytest.fixture(scope="session")
def spark_url():
    """A cluster that sees this machine's files. `.ci/spark` starts one and runs these tests."""
    if not (url := os.environ.get("VEILSTAT_TEST_SPARK_URL")):
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("No Spark cluster: run .ci/spark, or set VEILSTAT_TEST_SPARK_URL.")
    return url


@pytest.fixture(scope="session")
def lake(tmp_path_factory) -> Path:
    """The folder under which tables may be registered."""
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="session")
def both_engines(spark_url, lake, local_settings):
    fields = {"spark_url": spark_url, "spark_locations": str(lake)}
    return Settings(data_dir=local_settings.data_dir, **fields)


@pytest.fixture(scope="session")
def spark(spark_url):
    """The session of whoever keeps the tables."""
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(spark_url)
    yield session
    session.client.close()


@pytest.fixture(scope="session")
def spark_service(spark_url, lake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark_service")
    with Service(folder, spark_url=spark_url, spark_locations=f"{lake}, census") as running:
        yield running
