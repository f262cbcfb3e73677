"""Errors as RFC 9457 problem documents."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from app.api.disk import DiskFull, is_disk_full
from app.api.schemas import NAME_PATTERN, ResponseBody
from app.errors import InvalidRequest, RateLimited, Unauthorized, VeilstatError

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
_MOST_FAULTS_NAMED = 5
_LONGEST_DETAIL = 2000
# Pydantic reports a fault once for each type that a value may have, under these names.
_UNION_MEMBERS = ("bool", "int", "float", "constrained-int", "constrained-float", "constrained-str")


class Problem(ResponseBody):
    """An RFC 9457 problem document."""

    title: str
    status: int
    code: str
    """Stable, for programs to act on."""
    detail: str
    """The cause and the fix."""
    field: str | None = None
    """The part of the request at fault, such as `columns.age.bounds`."""


def documented(*errors: type[VeilstatError]) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI `responses` of a route that can raise `errors`."""
    schema = {"$ref": "#/components/schemas/Problem"}
    return {
        status: {
            "description": " ".join(
                f"`{error.code}`: {error.title}." for error in errors if error.status == status
            ),
            "content": {MEDIA_TYPE: {"schema": schema}},
        }
        for status in sorted({error.status for error in errors})
    }


def invalid(error: ValidationError | RequestValidationError) -> InvalidRequest:
    """Pydantic's findings as one refusal, without the input that it would echo."""
    faults = []
    for fault in error.errors()[:_MOST_FAULTS_NAMED]:
        place = fault["loc"][1:] if isinstance(error, RequestValidationError) else fault["loc"]
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "json_invalid":
            place, message = (), f"The body is not JSON ({fault['ctx']['error']})"
        elif isinstance(fault.get("input"), bytes):
            message = "Send the body as JSON, with the header Content-Type: application/json"
        elif fault["type"] == "string_unicode":
            if place and place[-1] in _UNION_MEMBERS:
                place = place[:-1]
            message = (
                "The text has half of a character, such as \\ud83d alone; remove or complete it"
            )
        elif fault.get("ctx", {}).get("pattern") == NAME_PATTERN:
            message = "Use up to 63 lower-case letters, digits and _, starting with a letter"
        elif fault["type"] == "extra_forbidden":
            message = "There is no such field; remove it or check its spelling"
        faults.append((".".join(map(str, place)), message))
    detail = " ".join(
        f"{field}: {text}." if field else f"{text}." for field, text in dict.fromkeys(faults)
    )
    return InvalidRequest(detail, field=faults[0][0] or None)


def problem_response(error: VeilstatError) -> Response:
    headers = {}
    if isinstance(error, Unauthorized):
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, RateLimited):
        headers["Retry-After"] = str(error.retry_after_seconds)
    problem = Problem.model_construct(
        title=error.title,
        status=error.status,
        code=error.code,
        detail=error.detail[:_LONGEST_DETAIL],
        field=error.field and error.field[:_LONGEST_DETAIL],
    )
    return _respond(problem, headers)


def install_problem_handlers(app: FastAPI) -> None:
    @app.exception_handler(VeilstatError)
    async def refused(_request: Request, error: VeilstatError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_request: Request, error: RequestValidationError) -> Response:
        return problem_response(invalid(error))

    @app.exception_handler(OSError)
    async def failed_to_write(_request: Request, error: OSError) -> Response:
        if not is_disk_full(error):
            raise error
        log.error("disk_full")
        return problem_response(DiskFull())

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        # FastAPI wraps whatever is raised while it reads a body in a 400.
        if isinstance(error.__cause__, VeilstatError):
            return problem_response(error.__cause__)
        if isinstance(error.__cause__, OSError) and is_disk_full(error.__cause__):
            return await failed_to_write(request, error.__cause__)
        if error.status_code == HTTPStatus.BAD_REQUEST:
            return problem_response(InvalidRequest(f"The body cannot be read: {error.detail}"))
        status = HTTPStatus(error.status_code)
        detail = f"{error.detail}. /docs lists the routes."
        problem = Problem(
            title=status.phrase, status=status.value, code=status.name.lower(), detail=detail
        )
        return _respond(problem, error.headers)


def _respond(problem: Problem, headers: Mapping[str, str] | None) -> Response:
    # Escaped to ASCII, since a refusal may quote text that UTF-8 cannot encode.
    return Response(json.dumps(dict(problem)), problem.status, headers, MEDIA_TYPE)
