"""The ledger as a file, which carries later charges and permissions to a restored service.

It is JSON Lines: a header, then one line for each charge. Amounts are fractions.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated, BinaryIO, TypeVar

from pydantic import AliasChoices, AwareDatetime, BaseModel, BeforeValidator, Field, ValidationError
from sqlalchemy import Connection, func, select

from veilstat.core.errors import InvalidRequest
from veilstat.privacy.accounting import Accounting, Budget, Cost
from veilstat_server.backup.access_snapshot import AccessSnapshot
from veilstat_server.db.pairing import lineage
from veilstat_server.db.schema import now
from veilstat_server.ledger.accounts import WITH_TERMS
from veilstat_server.ledger.db import entries
from veilstat_server.ledger.holds import held_since


def _without_exponent(amount: object) -> object:
    """`Fraction` would work out all the digits of 1e999999999, under the writers' lock."""
    if isinstance(amount, Fraction) or re.fullmatch(r"\d+(/\d+)?", str(amount)):
        return Fraction(str(amount))
    raise ValueError("Not a fraction")


_Amount = Annotated[Fraction, BeforeValidator(_without_exponent)]
_Line = TypeVar("_Line", bound=BaseModel)

IS_CHARGE = entries.c.release_id.is_not(None)
EXPORT = "Stop the service that ran after the backup, and export its ledger."


class _Spending(BaseModel):
    dataset: str
    client: str
    epsilon: _Amount
    delta: _Amount
    rho: _Amount
    selection_delta: _Amount

    @property
    def cost(self) -> Cost:
        return Cost(self.epsilon, self.delta, self.rho, self.selection_delta)


class SavedAccount(_Spending):
    accounting: Accounting
    privacy_unit: str | None
    link: str | None = None
    holder_id: str | None
    budget_epsilon: _Amount
    budget_delta: _Amount

    @property
    def budget(self) -> Budget:
        return Budget(self.budget_epsilon, self.budget_delta)


class SavedCharge(_Spending):
    at: AwareDatetime
    dataset_id: str
    kind: str
    summary: str
    release_id: str


class LedgerHeader(BaseModel):
    lineage: str
    exported_at: AwareDatetime
    on_hold: bool
    in_use: bool
    """Whether a service had the database open, and so could charge more."""
    charges: int
    accounts: list[SavedAccount]
    access: AccessSnapshot = Field(validation_alias=AliasChoices("access", "standing"))
    """Files from version 0.1.0 have it under the second name."""


def write_ledger(snapshot: Connection, file: BinaryIO, *, in_use: bool = False) -> LedgerHeader:
    header = LedgerHeader(
        lineage=lineage(snapshot),
        exported_at=now(),
        on_hold=held_since(snapshot) is not None,
        in_use=in_use,
        charges=snapshot.execute(select(func.count()).where(IS_CHARGE)).scalar_one(),
        accounts=[SavedAccount(**row) for row in snapshot.execute(WITH_TERMS).mappings()],
        access=AccessSnapshot.read(snapshot),
    )
    file.write(header.model_dump_json(exclude_defaults=True).encode() + b"\n")
    history = select(entries).where(IS_CHARGE).order_by(entries.c.id)
    for row in snapshot.execute(history.execution_options(stream_results=True)).mappings():
        file.write(SavedCharge(**row).model_dump_json().encode() + b"\n")
    return header


def read_ledger(file: BinaryIO) -> tuple[LedgerHeader, Iterator[SavedCharge]]:
    """The charges are read as they are asked for, and raise at the end if some are missing."""
    header = _parsed(LedgerHeader, file.readline(), 1)

    def charges() -> Iterator[SavedCharge]:
        count = 0
        for count, line in enumerate(filter(bytes.strip, file), start=1):
            yield _parsed(SavedCharge, line, count + 1)
        if count != header.charges:
            raise InvalidRequest(
                f"The file has {count} of its {header.charges} charges. Export it again.",
                field="file",
            )

    return header, charges()


def doubtful(doubt: str) -> InvalidRequest:
    return InvalidRequest(
        f"This ledger {doubt}, so it may lack later changes. {EXPORT} To add this file's charges "
        "and stay on hold, send it with keep_hold.",
        field="file",
    )


def _parsed(model: type[_Line], line: bytes, number: int) -> _Line:
    try:
        return model.model_validate_json(line)
    except (ValidationError, ZeroDivisionError):
        raise InvalidRequest(
            f"Line {number} is not as `veilstat export-ledger` writes it. Send its file as it is.",
            field="file",
        ) from None
