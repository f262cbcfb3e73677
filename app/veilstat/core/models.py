"""Building blocks of request and response bodies."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    StringConstraints,
    model_validator,
)
from pydantic_core import CoreSchema

NAME_PATTERN = r"^[a-z][a-z0-9_]{0,62}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]

_MOST_FIELDS = 200


def is_name(text: str) -> bool:
    """Ask before a look-up: a database fails on NUL, or on half a surrogate pair."""
    return re.fullmatch(NAME_PATTERN, text) is not None


def _stop_at_first_fault(schema: object) -> None:
    """An error takes a kilobyte, so one for each item of a long list would take gigabytes."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_fault(part)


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

    @model_validator(mode="before")
    @classmethod
    def _limit_fields(cls, given: object) -> object:
        """Each unknown field would be an error of its own."""
        if isinstance(given, dict) and len(given) > _MOST_FIELDS:
            raise ValueError(f"An object may have {_MOST_FIELDS} fields")
        return given

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type[BaseModel], handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_fault(schema)
        return schema


class DatasetRequest(RequestBody):
    version: int | None = Field(default=None, ge=1, lt=2**31, strict=True)
    """The version of the dataset to read. By default, the latest."""


def _allow_older_results(schema: dict[str, Any], model: Any) -> None:
    if model.added_later:
        schema["required"] = [name for name in schema["required"] if name not in model.added_later]


class ResponseBody(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
        json_schema_extra=_allow_older_results,
    )

    added_later: ClassVar[tuple[str, ...]] = ()
    """Fields that a result lacks if an earlier release stored it."""
