"""Building blocks of request and response bodies."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,62}$")]


class RequestBody(BaseModel):
    """Refuses unknown fields, so that a misspelt option cannot pass for its default."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        # With any constraint, Pydantic refuses half a surrogate pair, which could not be stored.
        str_min_length=0,
        use_attribute_docstrings=True,
    )


class ResponseBody(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )
