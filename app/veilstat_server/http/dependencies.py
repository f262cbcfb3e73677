"""What a route can ask for in its signature. They are async so as not to cost a thread."""

from typing import Annotated, cast

from fastapi import Depends, Header, Request

from veilstat_server.db.database import Database
from veilstat_server.settings import Settings


async def _database(request: Request) -> Database:
    return cast(Database, request.app.state.database)


async def _settings(request: Request) -> Settings:
    return cast(Settings, request.app.state.settings)


DatabaseDep = Annotated[Database, Depends(_database)]
SettingsDep = Annotated[Settings, Depends(_settings)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A retry with the same key has the first call's result and no second effect.",
    ),
]
