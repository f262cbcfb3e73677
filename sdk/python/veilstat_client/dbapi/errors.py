"""PEP 249's exceptions. Where the service refused, `__cause__` is the client's own error."""

from collections.abc import Iterator
from contextlib import contextmanager

from veilstat_client.errors import BudgetExhausted, Refusal, VeilstatError


class Warning(Exception):
    """The class of an answer's notes in `Cursor.messages`. It is never raised."""


class Error(VeilstatError):
    """The base of the driver's errors."""


class InterfaceError(Error):
    """The connection or cursor is closed, or a setting of the connection is wrong."""


class DatabaseError(Error):
    """The statement got no answer."""


class ProgrammingError(DatabaseError):
    """The statement or its parameters were refused. Nothing was charged."""


class OperationalError(DatabaseError):
    """The service cannot be reached, does not take the key, or cannot answer just now."""


class BudgetError(OperationalError):
    """The budget does not cover the statement. Nothing was charged; stored answers stay free."""


class InternalError(DatabaseError):
    """The service failed."""


class NotSupportedError(DatabaseError):
    """The call would write."""


class DataError(DatabaseError):
    """Never raised: no row can make a query fail."""


class IntegrityError(DatabaseError):
    """Never raised: nothing is written."""


_BY_STATUS: dict[int, type[DatabaseError]] = {
    404: ProgrammingError,
    413: ProgrammingError,
    422: ProgrammingError,
    500: InternalError,
}


@contextmanager
def as_database_errors() -> Iterator[None]:
    try:
        yield
    except BudgetExhausted as refusal:
        raise BudgetError(f"The privacy budget is exhausted. {refusal}") from refusal
    except Refusal as refusal:
        raise _BY_STATUS.get(refusal.status, OperationalError)(str(refusal)) from refusal
    except VeilstatError as error:
        raise OperationalError(str(error)) from error
