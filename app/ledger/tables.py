"""Rows are keyed by names and never deleted, so a name made again inherits its spending."""

from fractions import Fraction

from sqlalchemy import Column, Dialect, ForeignKey, Index, String, Table, TypeDecorator

from app.db.schema import Instant, Serial, metadata

TOTAL = ""  # in place of a client's name: the account of all clients together


class Amount(TypeDecorator[Fraction]):
    """An exact fraction, stored as text such as `1/10`."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: Fraction | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Fraction | None:
        return None if value is None else Fraction(value)


terms = Table(
    "ledger_terms",
    metadata,
    Column("dataset", String, primary_key=True),
    Column("accounting", String, nullable=False),
    Column("privacy_unit", String),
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
    Column("epsilon", Amount, nullable=False),
    Column("delta", Amount, nullable=False),
    Column("rho", Amount, nullable=False),
    Column("selection_delta", Amount, nullable=False),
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
    Column("epsilon", Amount, nullable=False),
    Column("delta", Amount, nullable=False),
    Column("rho", Amount, nullable=False),
    Column("selection_delta", Amount, nullable=False),
    Index(None, "dataset", "id"),
    Index(None, "dataset", "client", "id"),
)

# One row while the ledger may lack charges made after `since`. See `app.ledger.holds`.
hold = Table("ledger_hold", metadata, Column("since", Instant, primary_key=True))

settled = Table("ledger_settled", metadata, Column("dataset", String, primary_key=True))
