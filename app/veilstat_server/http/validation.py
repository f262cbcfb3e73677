"""Pydantic's errors, in words that name the fix."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from veilstat.core.errors import InvalidRequest
from veilstat.core.models import NAME_PATTERN

_MOST_FAULTS_NAMED = 5
_SHOULD_BE = "Input should be "
# Pydantic reports a fault once for each type that a value may have, under these names.
_UNION_MEMBER = re.compile(r"(constrained-)?(bool|int|float|str)|(list|dict|tuple)\[.*\]")


def invalid(error: ValidationError | RequestValidationError) -> InvalidRequest:
    """One refusal, without the input that Pydantic would echo."""
    faults = error.errors()[:_MOST_FAULTS_NAMED]
    by_field: dict[str, dict[str, None]] = defaultdict(dict)
    for fault in faults:
        place = fault["loc"][1:] if isinstance(error, RequestValidationError) else fault["loc"]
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
