"""Pydantic's errors, in words that name the fix."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from veilstat.core.errors import InvalidRequest
from veilstat.core.models import NAME_PATTERN

_Model = TypeVar("_Model", bound=BaseModel)

_MOST_FAULTS_NAMED = 5
_SHOULD_BE = "Input should be "
# Pydantic reports a fault once for each type that a value may have, under these names.
_UNION_MEMBER = re.compile(r"(constrained-)?(bool|int|float|str)|(list|dict|tuple)\[.*\]")


class _Findings(Protocol):
    """Pydantic's own, or a web framework's, whose places start with the part of the request."""

    def errors(self) -> Sequence[Any]: ...


def validated(model: type[_Model], fields: Mapping[str, Any]) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise invalid(error) from None


def invalid(error: _Findings) -> InvalidRequest:
    """One refusal, without the input that Pydantic would echo."""
    faults = error.errors()[:_MOST_FAULTS_NAMED]
    by_field: dict[str, dict[str, None]] = defaultdict(dict)
    for fault in faults:
        place = fault["loc"] if isinstance(error, ValidationError) else fault["loc"][1:]
        if fault["type"] == "json_invalid":
            place = ()
        elif len(faults) > 1:  # alone, it is a column of such a name
            place = [part for part in place if not _UNION_MEMBER.fullmatch(str(part))]
        by_field[".".join(map(str, place))][_message(fault)] = None
    detail = " ".join(
        f"{field}: {text}." if field else f"{text}."
        for field, messages in by_field.items()
        for text in _as_alternatives(list(messages))
    )
    return InvalidRequest(detail, field=next(iter(by_field)) or None)


def _message(fault: Mapping[str, Any]) -> str:
    message: str = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"] == "json_invalid":
        return f"The body is not JSON ({fault['ctx']['error']})"
    if isinstance(fault.get("input"), bytes):
        return "Send the body as JSON, with the header Content-Type: application/json"
    if fault["type"] == "string_unicode":
        return "The text has half of a character, such as \\ud83d alone; remove or complete it"
    if fault["type"] == "extra_forbidden":
        return "There is no such field; remove it or check its spelling"
    if fault.get("ctx", {}).get("pattern") == NAME_PATTERN:
        return "Use up to 63 lower-case letters, digits and _, starting with a letter"
    if message.startswith("Expected UploadFile"):
        return "Send the file's content, as with curl -F file=@NAME"
    return message


def _as_alternatives(messages: list[str]) -> list[str]:
    if not all(message.startswith(_SHOULD_BE) for message in messages):
        return messages
    return [_SHOULD_BE + " or ".join(message.removeprefix(_SHOULD_BE) for message in messages)]
