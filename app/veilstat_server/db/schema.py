"""What every feature's tables share."""

import uuid
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    TypeDecorator,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# SQLite only numbers rows itself for a key declared as INTEGER, which is 64 bits wide there.
Serial = BigInteger().with_variant(Integer, "sqlite")


class Instant(TypeDecorator[datetime]):
    """A time that is stored in UTC and read back with its zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def parent_id(name: str, parent: Table, **options: Any) -> Column[str]:
    """A column that names its row's parent. The row is deleted with that parent."""
    return Column(name, ForeignKey(parent.c.id, ondelete="CASCADE"), nullable=False, **options)


def counter(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default="0")


def new_id() -> str:
    """An id that is never used again, even after its row is deleted."""
    return uuid.uuid4().hex


def now() -> datetime:
    return datetime.now(UTC)
