"""These need no cluster."""

import pytest

from veilstat.core.errors import Forbidden, InvalidRequest
from veilstat.engines.spark.locations import Location
from veilstat_server.settings import Settings

SETTINGS = Settings(
    spark_url="sc://127.0.0.1:1", spark_locations="/lake/open, s3a://bucket/, main.census,"
)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("folder", "/lake/open"),
        ("folder", "/lake/open/år=2024/a b"),
        ("folder", "s3a://bucket/people"),
        ("table", "MAIN.Census.persons"),
    ],
)
def test_a_place_under_an_allowed_location_passes(kind, name):
    assert Location(kind, name).check(SETTINGS) is None


@pytest.mark.parametrize(
    ("kind", "name", "error"),
    [
        ("folder", "/lake/opener", Forbidden),
        ("folder", "/lake", Forbidden),
        ("folder", "s3a://bucket.other/people", Forbidden),
        ("folder", "/lake/open/../closed", InvalidRequest),
        ("folder", "/lake/open/%2e%2e/closed", InvalidRequest),
        ("folder", "/lake/open/{.,x}./closed", InvalidRequest),
        ("folder", "/lake/open/.\\./closed", InvalidRequest),
        ("folder", "main.census/people", InvalidRequest),
        ("table", "main.census2.persons", Forbidden),
        ("table", "main.census", Forbidden),
        ("table", "persons", InvalidRequest),
        ("table", "main.census.`/lake/closed`", InvalidRequest),
        ("table", "main.census.persons; SELECT 1", InvalidRequest),
    ],
)
def test_no_spelling_leads_out_of_the_allowed_locations(kind, name, error):
    with pytest.raises(error):
        Location(kind, name).check(SETTINGS)


def test_nothing_is_allowed_until_the_operator_says_so():
    with pytest.raises(Forbidden, match="VEILSTAT_SPARK_LOCATIONS"):
        Location("folder", "/lake").check(Settings(spark_url="sc://127.0.0.1:1"))


def test_a_service_without_a_cluster_says_what_to_set(service):
    response = service.admin.http.post("/v1/registrations", json={"name": "a", "table": "b.c"})
    assert (response.status_code, "VEILSTAT_SPARK_URL" in response.text) == (422, True)
