"""JSON Lines, and a JSON array of the same objects."""

import codecs
import re
import shutil
from collections import defaultdict
from pathlib import Path

import duckdb

from veilstat.core.columns import MAX_COLUMNS, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.cells import (
    SURE_POINT,
    Cells,
    Field,
    check_width,
    listed,
    literal,
    shown,
    tidy,
)
from veilstat.ingest.encoding import Text
from veilstat.ingest.options import Reading

_START = re.compile(rb'(\xef\xbb\xbf)?((#|//|```).*\n)*\s*(\[\s*)?\{\s*("(\\.|[^"\\])*"\s*:|\})')


def is_json(path: Path) -> bool:
    with path.open("rb") as file:
        return _START.match(file.read(4096)) is not None


def read_json(connection: duckdb.DuckDBPyConnection, text: Text, work: Path) -> Cells:
    path = _without_mark(text.path, work)
    objects = (
        f"read_json_objects({literal(str(path))}, format = 'auto', compression = 'uncompressed', "
        "hive_partitioning = false)"
    )
    kinds = _kinds_by_key(connection, objects)
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in kinds)
    fields = [
        _field(tidy(key), f"cells[{position}]", found)
        for position, (key, found) in enumerate(kinds.items(), start=1)
    ]
    notes = [*text.notes]
    if nested := [key for key, found in kinds.items() if found & {"OBJECT", "ARRAY"}]:
        notes.append(f"Lists and records in {listed(nested)} were kept as JSON text.")
    return Cells(
        f"(SELECT json_extract_string(json, [{pointers}]) AS cells FROM {objects})",  # noqa: S608
        fields,
        Reading(format="jsonl", encoding=text.encoding, notes=notes),
    )


def _without_mark(path: Path, work: Path) -> Path:
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            return path
        with (work / "unmarked").open("wb") as copy:
            shutil.copyfileobj(file, copy)
    return work / "unmarked"


def _kinds_by_key(connection: duckdb.DuckDBPyConnection, objects: str) -> dict[str, set[str]]:
    """The JSON types under each key of any object, with the keys in order of appearance."""
    try:
        shapes = connection.execute(
            "SELECT key, kind, bool_or(repeats) FROM ("  # noqa: S608
            "  SELECT row, unnest(keys) AS key, unnest(kinds) AS kind,"
            "    unnest(range(len(keys))) AS n, len(keys) > list_unique(keys) AS repeats"
            "  FROM (SELECT min(row) AS row, keys, kinds FROM ("
            "    SELECT row_number() OVER () AS row, json_type(json, '$.*') AS kinds,"
            "      if(json_type(json) = 'OBJECT', json_keys(json), [NULL]) AS keys"
            f"    FROM {objects}) GROUP BY ALL)"
            f") GROUP BY ALL ORDER BY min((row, n)) LIMIT {10 * MAX_COLUMNS}"
        ).fetchall()
    except duckdb.InvalidInputException as error:
        place = re.search(r"in (line|record/value) (\d+)", str(error))
        raise InvalidRequest(
            f"The file is not valid JSON{f' near record {place[2]}' if place else ''}. See "
            "whether it was cut short, and that each line holds one object.",
            field="file",
        ) from None
    kinds: defaultdict[str, set[str]] = defaultdict(set)
    for key, kind, repeats in shapes:
        if key is None or repeats:
            fault = "is not an object" if key is None else f"has a key twice, near {shown(key)}"
            raise InvalidRequest(f"A record of the JSON file {fault}. Correct it.", field="file")
        kinds[key] |= {kind} - {"NULL"}
    check_width(len(kinds))
    return kinds


def _field(name: str, cell: str, kinds: set[str]) -> Field:
    if kinds <= {"VARCHAR", "OBJECT", "ARRAY"}:
        return Field(name, cell, ColumnType.TEXT)
    if "DOUBLE" in kinds:
        number = rf"regexp_replace({cell}, '^(-?\d+)\.([-+\deE]+)$', '\1{SURE_POINT}\2')"
        return Field(name, number, has_sure_points=True)
    return Field(name, cell)
