"""Trying options on a file before anything is stored, and reading the options in force."""

import math
from pathlib import Path
from typing import Annotated, Any

from fastapi import Form, UploadFile

from veilstat.core.errors import Conflict
from veilstat.core.models import Name
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import LoadedTable, read_table
from veilstat.ingest.stored import first_rows
from veilstat_server.auth.access import CallerDep, CuratorDep, closed_router
from veilstat_server.datasets.assumptions import kept_reading
from veilstat_server.datasets.catalog import owned_dataset
from veilstat_server.datasets.next_file import Mode, NextFile
from veilstat_server.datasets.routes import OptionsPart, ResetOptions
from veilstat_server.datasets.schemas import OptionsInForce, Preview
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import documented
from veilstat_server.http.uploads import json_part, saved
from veilstat_server.settings import Settings

router = closed_router("datasets")

RowsShown = Annotated[int, Form(ge=0, le=100, description="How many of the first rows to show.")]


@router.post("/previews")
def preview_file(
    file: UploadFile,
    _curator: CuratorDep,
    settings: SettingsDep,
    options: OptionsPart = None,
    rows: RowsShown = 10,
) -> Preview:
    """Read a whole file as an upload would, and store nothing."""
    stated = json_part(ReadOptions, options or "{}")
    with saved(file, settings) as path:
        table, filename = path.with_name("preview.duckdb"), file.filename or ""
        loaded = read_table(path, table, filename=filename, options=stated, settings=settings)
        return _preview(settings, table, loaded, rows)


@router.post("/datasets/{name}/previews", responses=documented(Conflict))
def preview_version(
    name: Name,
    file: UploadFile,
    mode: Annotated[Mode, Form()],
    caller: CallerDep,
    database: DatabaseDep,
    settings: SettingsDep,
    options: OptionsPart = None,
    reset_options: ResetOptions = False,
    rows: RowsShown = 10,
) -> Preview:
    """Read a whole file as the dataset's next version would have it, and store nothing."""
    stated = json_part(ReadOptions, options or "{}")
    with database.read() as connection:
        dataset = owned_dataset(connection, caller, name)
        plan = NextFile.plan(connection, dataset, mode, stated, reset_options=reset_options)
    with saved(file, settings) as path:
        table = path.with_name("preview.duckdb")
        return _preview(
            settings, table, plan.read(settings, path, table, file.filename or ""), rows
        )


@router.get("/datasets/{name}/options")
def get_options(name: Name, caller: CallerDep, database: DatabaseDep) -> OptionsInForce:
    """For the owner: the options with which the next file will be read."""
    with database.read() as connection:
        kept = kept_reading(connection, owned_dataset(connection, caller, name))
    options = kept.options().model_dump(mode="json", exclude_defaults=True)
    stated = kept.stated_options().model_dump(exclude_defaults=True)
    detected = [option for option in options if option not in stated]
    return OptionsInForce(name=name, options=options, detected=detected)


def _preview(settings: Settings, table: Path, loaded: LoadedTable, rows: int) -> Preview:
    names = [column.name for column in loaded.columns]
    return Preview(
        rows=loaded.rows,
        columns=list(loaded.columns),
        first_rows=[
            dict(zip(names, map(_for_json, row), strict=True))
            for row in first_rows(table, rows, settings)
        ],
        reading=loaded.reading,
    )


def _for_json(value: Any) -> Any:
    """JSON has no infinity, and null would say that the cell is missing."""
    return str(value) if isinstance(value, float) and math.isinf(value) else value
