"""What generators need of the OpenAPI document."""

import json
import re

import pytest

from veilstat_server.main import create_app
from veilstat_server.worker import KINDS


@pytest.fixture(scope="module")
def document():
    return create_app().openapi()


def test_every_schema_has_a_plain_name_and_every_reference_a_schema(document):
    names = set(document["components"]["schemas"])
    assert [name for name in names if not re.fullmatch("[A-Z][A-Za-z0-9]*", name)] == []
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= names


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_jobs_kind_gives_the_type_of_its_result(document, kind):
    schemas = document["components"]["schemas"]
    job = schemas[schemas["AnyJob"]["discriminator"]["mapping"][kind.name].split("/")[-1]]
    result = schemas[job["properties"]["result"]["anyOf"][0]["$ref"].split("/")[-1]]
    assert job["properties"]["kind"]["const"] == kind.name
    assert set(result["properties"]) == set(kind.result.model_fields)
