"""Rows are keyed by names and never deleted, so a name made again inherits its spending."""

from dataclasses import fields
from fractions import Fraction
from typing import Any

from sqlalchemy import Column, Dialect, ForeignKey, Index, Row, String, Table, TypeDecorator

from veilstat.privacy.accounting import Cost
from veilstat_server.db.schema import Instant, Serial, counter, metadata

TOTAL = ""  # in place of a client's name: the account of all clients together


class Amount(TypeDecorator[Fraction]):
    """An exact fraction, stored as text such as `1/10`."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: Fraction | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Fraction | None:
        return None if value is None else Fraction(value)


def cost_columns() -> list[Column[Fraction]]:
    """A column for each field of a `Cost`, under its name."""
    return [Column(field.name, Amount, nullable=False) for field in fields(Cost)]


def cost_in(row: Row[*tuple[Any, ...]]) -> Cost:
    return Cost(row.epsilon, row.delta, row.rho, row.selection_delta)


terms = Table(
    "ledger_terms",
    metadata,
    Column("dataset", String, primary_key=True),
    Column("accounting", String, nullable=False),
    Column("privacy_unit", String),
    Column("link", String),  # JSON. The name then spends from the accounts of its "root"
)

owners = Table(
    "ledger_owners",
    metadata,
    Column("dataset", String, primary_key=True),
    Column("owner_id", String),
)

accounts = Table(
    "ledger_accounts",
    metadata,
    Column("dataset", String, primary_key=True),
    Column("client", String, primary_key=True),
    # Null once the budget is withdrawn, or its client or dataset is deleted.
    Column("holder_id", String, ForeignKey("clients.id", ondelete="SET NULL"), index=True),
    Column("budget_epsilon", Amount, nullable=False),
    Column("budget_delta", Amount, nullable=False),
    counter("revision"),  # of the budget and its holder; charges do not count
    *cost_columns(),
)

entries = Table(
    "ledger_entries",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("dataset", String, nullable=False),
    Column("dataset_id", String, nullable=False),
    Column("client", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("summary", String, nullable=False),
    Column("release_id", String),
    *cost_columns(),
    Index(None, "dataset", "id"),
    Index(None, "dataset", "client", "id"),
)

# One row while the ledger may lack charges made after `since`. See `veilstat_server.ledger.holds`.
hold = Table("ledger_hold", metadata, Column("since", Instant, primary_key=True))

settled = Table("ledger_settled", metadata, Column("dataset", String, primary_key=True))
