"""JSON Lines, and a JSON array of the same objects."""

import codecs
import re
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from veilstat.core.columns import MAX_COLUMNS, ColumnType
from veilstat.core.errors import InvalidRequest
from veilstat.ingest.assumptions import SMALL_TABLE_UNITS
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


@dataclass
class _Key:
    kinds: set[str] = field(default_factory=set)
    positions: Counter[int] = field(default_factory=Counter)
    """How many records have it first, second and so on."""

    @property
    def records(self) -> int:
        return self.positions.total()

    @property
    def position(self) -> int:
        """Where it stands in the fuller records. A few records in another order do not move it."""
        later = 0
        for position in sorted(self.positions, reverse=True):
            later += self.positions[position]
            if later * SMALL_TABLE_UNITS >= self.records:
                break
        return position


def is_json(path: Path) -> bool:
    with path.open("rb") as file:
        return _START.match(file.read(4096)) is not None


def read_json(connection: duckdb.DuckDBPyConnection, text: Text, work: Path) -> Cells:
    path = _without_mark(text.path, work)
    objects = (
        f"read_json_objects({literal(str(path))}, format = 'auto', compression = 'uncompressed', "
        "hive_partitioning = false)"
    )
    keys = _keys(connection, objects)
    records = max((key.records for key in keys.values()), default=0)
    pointers = {name: literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in keys}
    fields = [
        replace(
            _field(tidy(name), f"cells[{position}]", key.kinds, pointers[name]),
            presence_sql=f"json_exists(json, {pointers[name]})" if key.records < records else None,
        )
        for position, (name, key) in enumerate(keys.items(), start=1)
    ]
    notes = [*text.notes]
    if nested := [name for name, key in keys.items() if key.kinds & {"OBJECT", "ARRAY"}]:
        notes.append(f"Lists and records in {listed(nested)} were kept as JSON text.")
    return Cells(
        f"(SELECT json, json_extract_string(json, [{', '.join(pointers.values())}]) AS cells "  # noqa: S608
        f"FROM {objects})",
        fields,
        Reading(format="jsonl", encoding=text.encoding, notes=notes),
        assumptions=[*text.assumptions("json::VARCHAR")],
    )


def _without_mark(path: Path, work: Path) -> Path:
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            return path
        with (work / "unmarked").open("wb") as copy:
            shutil.copyfileobj(file, copy)
    return work / "unmarked"


def _keys(connection: duckdb.DuckDBPyConnection, objects: str) -> dict[str, _Key]:
    """The keys of all objects, in their usual order, and then the rare ones by name."""
    try:
        shapes = connection.execute(
            "SELECT key, list(kind), list((n, records)), bool_or(repeats) FROM ("  # noqa: S608
            "SELECT key, kind, n, sum(records) AS records, bool_or(repeats) AS repeats FROM ("
            "  SELECT records, unnest(keys) AS key, unnest(kinds) AS kind,"
            "    unnest(range(len(keys))) AS n, len(keys) > list_unique(keys) AS repeats"
            "  FROM (SELECT count(*) AS records, keys, kinds FROM ("
            "    SELECT json_type(json, '$.*') AS kinds,"
            "      if(json_type(json) = 'OBJECT', json_keys(json), [NULL]) AS keys"
            f"    FROM {objects}) GROUP BY ALL)"
            f") GROUP BY ALL) GROUP BY key ORDER BY key NULLS FIRST LIMIT {MAX_COLUMNS + 1}"
        ).fetchall()
    except duckdb.InvalidInputException as error:
        place = re.search(r"in (line|record/value) (\d+)", str(error))
        raise InvalidRequest(
            f"The file is not valid JSON{f' near record {place[2]}' if place else ''}. See "
            "whether it was cut short, and that each line holds one object.",
            field="file",
        ) from None
    keys: defaultdict[str, _Key] = defaultdict(_Key)
    for key, kinds, positions, repeats in shapes:
        if key is None or repeats:
            fault = "is not an object" if key is None else f"has a key twice, near {shown(key)}"
            raise InvalidRequest(f"A record of the JSON file {fault}. Correct it.", field="file")
        keys[key].kinds = set(kinds) - {"NULL"}
        for position, records in positions:
            keys[key].positions[position] += records
    check_width(len(keys))
    rare = max((key.records for key in keys.values()), default=0) / SMALL_TABLE_UNITS
    places = {
        name: MAX_COLUMNS if key.records < rare else key.position for name, key in keys.items()
    }
    return {name: keys[name] for name in sorted(keys, key=places.__getitem__)}


def _field(name: str, cell: str, kinds: set[str], pointer: str) -> Field:
    if kinds <= {"VARCHAR", "OBJECT", "ARRAY"}:
        return Field(name, cell, ColumnType.TEXT)
    is_unquoted = f"json_type(json, {pointer}) NOT IN ('VARCHAR', 'NULL')"
    untyped = Field(name, cell, unquoted_sql=is_unquoted if "VARCHAR" in kinds else None)
    if "DOUBLE" in kinds:
        number = rf"regexp_replace({cell}, '^(-?\d+)\.([-+\deE]+)$', '\1{SURE_POINT}\2')"
        return replace(untyped, sql=number, has_sure_points=True)
    return untyped
