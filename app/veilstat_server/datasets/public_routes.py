"""Reading a public table."""

from typing import Annotated, Any

from fastapi import Query

from veilstat.core.columns import Column
from veilstat.core.errors import Conflict
from veilstat.core.models import Name, ResponseBody
from veilstat.dp.queries.results import plain_values
from veilstat.engines.exact import read_columns
from veilstat_server.auth.access import CallerDep, closed_router
from veilstat_server.datasets.catalog import known_dataset
from veilstat_server.datasets.links import PinnedTable
from veilstat_server.datasets.storage import open_version
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented

router = closed_router("datasets")

_MOST_CELLS = 100_000


class PublicPage(ResponseBody):
    version: int
    columns: list[Column]
    rows: list[dict[str, Any]]
    next: int | None
    """Pass as `offset` for the next page."""


@router.get("/datasets/{name}/public-rows", responses=documented(Conflict))
def get_public_rows(
    name: Name,
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    offset: Annotated[int, Query(ge=0, lt=2**32)] = 0,
) -> PublicPage:
    """The exact rows of a table that its owner has made public, a page at a time. Free."""
    with database.read() as connection:
        table = PinnedTable.latest(connection, known_dataset(connection, caller, name)[0])
    if not table.policy.rules.public:
        raise Conflict(f"{name!r} is not public. Ask for noisy aggregates at POST /v1/queries.")
    version, columns, rows = table.version, table.policy.visible, []
    size = _MOST_CELLS // max(1, len(columns))
    if columns:
        with open_version(settings, version) as session:
            page = read_columns(session, version.columns, columns, size, offset)
        records = zip(*map(plain_values, page.columns), strict=True)
        rows = [dict(zip(page.column_names, record, strict=True)) for record in records]
    following = offset + size if offset + size < version.rows else None
    return PublicPage(version=version.number, columns=list(columns), rows=rows, next=following)
