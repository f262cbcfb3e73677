"""Errors as RFC 9457 problem documents."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from veilstat.core.disk import DiskFull, is_disk_full
from veilstat.core.errors import (
    BudgetExhausted,
    Conflict,
    Gone,
    InvalidRequest,
    InvalidToken,
    QuotaExceeded,
    RateLimited,
    Unauthorized,
    VeilstatError,
)
from veilstat.core.models import ResponseBody
from veilstat.core.validation import invalid

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
_LONGEST_DETAIL = 2000

PAYMENT_ERRORS = (BudgetExhausted, QuotaExceeded, Conflict, Gone)
"""What a route that charges can raise."""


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


def problem_response(error: VeilstatError) -> Response:
    headers = {}
    if isinstance(error, Unauthorized):
        headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, InvalidToken):
        headers["WWW-Authenticate"] = 'Bearer error="invalid_token"'  # a client then renews it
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
