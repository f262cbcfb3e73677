"""The SQLAlchemy dialect, for `veilstat+http://:KEY@host:8000/?epsilon=0.1`.

Only SQLAlchemy imports this module, through an entry point. It also runs on SQLAlchemy 1.4, which
Superset pins.
"""

from datetime import date, datetime
from types import ModuleType
from typing import Any

import httpx
from sqlalchemy import exc, types
from sqlalchemy.dialects.postgresql.base import RESERVED_WORDS
from sqlalchemy.engine import URL
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql import compiler

from veilstat_client import dbapi

SCHEMA = "public"

_TYPES: dict[str, types.TypeEngine[Any]] = {
    "integer": types.BIGINT(),
    "number": types.FLOAT(),
    "text": types.VARCHAR(),
    "boolean": types.BOOLEAN(),
    "date": types.DATE(),
    "timestamp": types.TIMESTAMP(timezone=True),
}
_MORE_RESERVED_WORDS = {"anti", "asof", "at", "glob", "pivot", "qualify", "semi", "top", "unpivot"}


def time_literal(value: date) -> str:
    """A time without a zone is in UTC."""
    kind = "TIMESTAMPTZ" if isinstance(value, datetime) else "DATE"
    return f"{kind} '{value}'"


class _Compiler(compiler.SQLCompiler):
    def limit_clause(self, select: Any, **options: Any) -> str:
        """SQLAlchemy's own writes LIMIT -1 before an OFFSET."""
        clauses = {"LIMIT": select._limit_clause, "OFFSET": select._offset_clause}
        return "".join(
            f"\n {word} {self.process(clause, **options)}"
            for word, clause in clauses.items()
            if clause is not None
        )

    def visit_empty_set_op_expr(self, type_: Any, expand_op: Any, **_options: Any) -> str:
        raise exc.CompileError("IN needs at least one value.")

    def render_literal_value(self, value: Any, type_: Any) -> str:
        if isinstance(value, date):
            return time_literal(value)
        return super().render_literal_value(value, type_)


class _Preparer(compiler.IdentifierPreparer):
    reserved_words = RESERVED_WORDS | compiler.RESERVED_WORDS | _MORE_RESERVED_WORDS


class _Dialect(DefaultDialect):
    name = "veilstat"
    default_paramstyle = "qmark"
    statement_compiler = _Compiler
    preparer = _Preparer
    supports_native_boolean = True
    supports_alter = False
    div_is_floordiv = False

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        """The URL's path is that of a proxy which serves Veilstat below its root."""
        path = "/" + (url.database or "")
        address = httpx.URL(scheme=self.driver, host=url.host or "", port=url.port, path=path)
        return [str(address), url.password or url.username or None], dict(url.query)

    def do_ping(self, dbapi_connection: Any) -> bool:
        """Also shows that the key is good."""
        dbapi_connection.tables()
        return True

    def _get_default_schema_name(self, connection: Any) -> str:
        return SCHEMA

    def get_schema_names(self, connection: Any, **_options: Any) -> list[str]:
        return [SCHEMA]

    def get_table_names(self, connection: Any, schema: str | None = None, **_: Any) -> list[str]:
        if schema not in (None, SCHEMA):
            return []
        return list(self._listed(connection.connection.tables))

    def has_table(
        self, connection: Any, table_name: str, schema: str | None = None, **_options: Any
    ) -> bool:
        # pandas asks this of every statement, in case it is the name of a table.
        return table_name.isidentifier() and table_name in self.get_table_names(connection, schema)

    def get_columns(
        self, connection: Any, table_name: str, schema: str | None = None, **_options: Any
    ) -> list[Any]:
        if not self.has_table(connection, table_name, schema):
            raise exc.NoSuchTableError(table_name)
        columns = self._listed(connection.connection.columns, table_name)
        return [
            {"name": name, "type": _TYPES[kind], "nullable": True, "default": None}
            for name, kind in columns.items()
        ]

    def get_pk_constraint(self, *_arguments: Any, **_options: Any) -> Any:
        return {"name": None, "constrained_columns": []}

    def _none(self, *_arguments: Any, **_options: Any) -> list[Any]:
        return []

    get_view_names = get_foreign_keys = get_indexes = _none
    get_unique_constraints = get_check_constraints = _none

    def _listed(self, call: Any, *arguments: str) -> Any:
        """Raises SQLAlchemy's errors, as a statement would."""
        try:
            return call(*arguments)
        except dbapi.Error as error:
            raise exc.DBAPIError.instance(None, None, error, dbapi.Error) from error


def _driver(_dialect: type[DefaultDialect]) -> ModuleType:
    return dbapi


# SQLAlchemy looks for these in each class itself. `dbapi` is the name that version 1.4 calls.
class HttpDialect(_Dialect):
    driver = "http"
    supports_statement_cache = True
    import_dbapi = dbapi = classmethod(_driver)  # type: ignore[assignment]


class HttpsDialect(_Dialect):
    driver = "https"
    supports_statement_cache = True
    import_dbapi = dbapi = classmethod(_driver)  # type: ignore[assignment]
