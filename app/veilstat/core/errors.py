"""Every refusal that a caller can meet. The service turns them into problem documents."""

from typing import ClassVar


class VeilstatError(Exception):
    """`detail` names the cause and the fix; `field` is the part of the request at fault."""

    status: ClassVar[int] = 500
    code: ClassVar[str] = "internal_error"
    title: ClassVar[str] = "The service failed"

    def __init__(self, detail: str, *, field: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.field = field


class Unauthorized(VeilstatError):
    status, code, title = 401, "unauthorized", "The key is missing or not valid"


class InvalidToken(Unauthorized):
    status, code, title = 401, "invalid_token", "The access token is not valid"


class Forbidden(VeilstatError):
    status, code, title = 403, "forbidden", "This key may not do that"


class BudgetExhausted(VeilstatError):
    status, code, title = 403, "budget_exhausted", "The privacy budget does not cover this"


class QuotaExceeded(VeilstatError):
    status, code, title = 403, "quota_exceeded", "The quota of stored results does not cover this"


class NotFound(VeilstatError):
    status, code, title = 404, "not_found", "Not found"


class Conflict(VeilstatError):
    status, code, title = 409, "conflict", "The request conflicts with what is stored"


class Gone(VeilstatError):
    status, code, title = 410, "gone", "The result has been deleted"


class TooLarge(VeilstatError):
    status, code, title = 413, "too_large", "The request is over a limit"


class InvalidRequest(VeilstatError):
    status, code, title = 422, "invalid_request", "The request is not valid"


class RateLimited(VeilstatError):
    status, code, title = 429, "rate_limited", "Too many requests"

    def __init__(self, detail: str, *, retry_after_seconds: int) -> None:
        super().__init__(detail)
        self.retry_after_seconds = retry_after_seconds


class ReleaseFailed(VeilstatError):
    status, code, title = 500, "release_failed", "The release failed after it was charged"


class Unavailable(VeilstatError):
    status, code, title = 503, "unavailable", "The service cannot reach its database"


class ProviderUnavailable(VeilstatError):
    status, code, title = 503, "unavailable", "The service cannot reach the sign-on provider"


class ClusterFailed(VeilstatError):
    status, code, title = 503, "unavailable", "The service cannot read the table on Spark"
