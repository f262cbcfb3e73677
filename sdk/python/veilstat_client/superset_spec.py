"""Tells Apache Superset what Veilstat can do. Only Superset imports it, through an entry point."""

from datetime import datetime
from typing import Any, ClassVar

from superset.db_engine_specs.base import BaseEngineSpec
from superset.sql.parse import SQLGLOT_DIALECTS

from veilstat_client.dialect import time_literal

_GRAINS = {
    "PT1M": "minute",
    "PT1H": "hour",
    "P1D": "day",
    "P1W": "week",
    "P1M": "month",
    "P3M": "quarter",
    "P1Y": "year",
}

# Superset parses and rewrites every statement. In another dialect that would change some.
SQLGLOT_DIALECTS.setdefault("veilstat", SQLGLOT_DIALECTS["duckdb"])


class VeilstatEngineSpec(BaseEngineSpec):  # type: ignore[misc]
    engine = "veilstat"
    engine_name = "Veilstat"
    drivers: ClassVar = {"https": "Over TLS", "http": "On this machine"}
    default_driver = "https"
    sqlalchemy_uri_placeholder = "veilstat+https://:KEY@host/?epsilon=0.1"

    supports_file_upload = False
    allows_joins = False  # so a chart's top series are asked for first, and not in a subquery

    _time_grain_expressions: ClassVar = {None: "{col}"} | {
        grain: f"DATE_TRUNC('{period}', {{col}})" for grain, period in _GRAINS.items()
    }

    @classmethod
    def convert_dttm(
        cls, target_type: str, dttm: datetime, db_extra: dict[str, Any] | None = None
    ) -> str:
        return time_literal(dttm.date() if target_type.upper() == "DATE" else dttm)

    @classmethod
    def get_column_description_limit_size(cls) -> int:
        """So that learning a query's columns is free."""
        return 0
