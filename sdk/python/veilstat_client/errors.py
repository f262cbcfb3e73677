"""The exceptions that the client raises.

VeilstatError
    Unreachable           no reply, even after retries
    UnreadableSource      a database or folder gave no table, so nothing was sent
    SignOnFailed          no access token could be had, so nothing was done
    Refusal               the service sent a problem document
        Unauthorized  Forbidden  BudgetExhausted  QuotaExceeded  NotFound  Conflict
        Gone  TooLarge  InvalidRequest  RateLimited  ServerError
        PreconditionFailed, which is a Conflict
"""

import httpx


class VeilstatError(Exception):
    """The base of every exception that this package raises."""


class Unreachable(VeilstatError):
    """The service did not reply."""


class UnreadableSource(VeilstatError):
    """A database or a folder gave no table. Nothing was sent."""


class SignOnFailed(VeilstatError):
    """A login was refused or has ended."""


class Refusal(VeilstatError):
    def __init__(self, detail: str, *, status: int, code: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.code = code
        self.field = field


class Unauthorized(Refusal):
    """The key is missing, rotated or revoked, or the token is not valid."""


class Forbidden(Refusal):
    """The key's role does not allow this."""


class BudgetExhausted(Refusal):
    """Your budget, or the dataset's total, does not cover the request. Nothing was charged."""


class QuotaExceeded(Refusal):
    """Your quota of stored results does not cover the request. Nothing was charged."""


class NotFound(Refusal):
    """It does not exist, or this key may not know of it."""


class Conflict(Refusal):
    """The request contradicts what is stored."""


class PreconditionFailed(Conflict):
    """Somebody else changed it after you read it. Nothing was saved."""


class Gone(Refusal):
    """The dataset's owner has deleted that result. Its charge stands."""


class TooLarge(Refusal):
    """The request is over a limit on size."""


class InvalidRequest(Refusal):
    """`field` says which part of the request is at fault."""


class RateLimited(Refusal):
    """Too many requests, even after waiting."""


class ServerError(Refusal):
    """The service failed or cannot reach its database."""


_BY_STATUS: dict[int, type[Refusal]] = {
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Gone,
    412: PreconditionFailed,
    413: TooLarge,
    422: InvalidRequest,
    429: RateLimited,
}
_BY_CODE = {"budget_exhausted": BudgetExhausted, "quota_exceeded": QuotaExceeded}


def refusal_from(response: httpx.Response) -> Refusal:
    status = response.status_code
    if response.headers.get("content-type") == "application/problem+json":
        problem = response.json()
    else:  # from a proxy, or another service at that address
        problem = {"code": "unknown", "detail": f"{response.url} answered with status {status}."}
    kind = _BY_STATUS.get(status, ServerError if status >= 500 else Refusal)
    kind = _BY_CODE.get(problem["code"], kind)
    return kind(problem["detail"], status=status, code=problem["code"], field=problem.get("field"))
