"""A malformed request is told its fault in the API's words, and not in Pydantic's."""

import pytest
from pydantic import ValidationError

from veilstat.core.models import RequestBody
from veilstat.core.validation import invalid


class Body(RequestBody):
    missing: list[str] | dict[str, list[str]] = ()
    units: list[bool | int | str] = ()
    sizes: dict[str, int] = {}  # noqa: RUF012


@pytest.mark.parametrize(
    ("body", "field", "ending"),
    [
        ('{"missing": "N"}', "missing", "a valid array or an object"),
        ('{"units": [[1]]}', "units.0", "a valid boolean or a valid integer or a valid string"),
        ('{"sizes": {"int": null}}', "sizes.int", "a valid integer"),
    ],
)
def test_a_fault_is_named_once_under_its_field(body, field, ending):
    with pytest.raises(ValidationError) as caught:
        Body.model_validate_json(body)
    refusal = invalid(caught.value)
    assert (refusal.field, refusal.detail) == (field, f"{field}: Input should be {ending}.")


def test_a_name_in_place_of_a_file_is_told_how_to_send_the_content(curator):
    reply = curator.http.post("/v1/datasets", data={"name": "survey", "file": "survey.csv"})
    assert "curl -F file=@NAME" in reply.json()["detail"]
