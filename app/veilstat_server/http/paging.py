"""Pages of an append-only table, newest first."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query
from sqlalchemy import ColumnElement, Connection, RowMapping, Select


@dataclass(frozen=True)
class Page:
    limit: int
    before: int | None

    def fetch(
        self, connection: Connection, rows: Select[*tuple[Any, ...]], serial: ColumnElement[int]
    ) -> tuple[list[RowMapping], int | None]:
        """This page's rows, and the next page's `before` if there is one."""
        if self.before is not None:
            rows = rows.where(serial < self.before)
        newest = rows.order_by(serial.desc()).limit(self.limit + 1)
        found = list(connection.execute(newest).mappings())
        page = found[: self.limit]
        return page, page[-1][serial] if len(found) > self.limit else None


async def _page(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[
        int | None, Query(ge=0, le=2**53, description="The `next` of the previous page.")
    ] = None,
) -> Page:
    return Page(limit, before)


PageDep = Annotated[Page, Depends(_page)]
