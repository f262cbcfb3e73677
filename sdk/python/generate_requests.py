"""Writes veilstat_client/requests.py from the service's request models. `make openapi` runs it."""

import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

Schema = dict[str, Any]

TARGET = Path(__file__).with_name("veilstat_client") / "requests.py"
HEADER = '''\
"""The fields of each request. Generated from the service's models by `make openapi`: do not edit.

They type the client's keyword arguments, and the command line makes its options from them.
"""

# ruff: noqa: E501, E741
# fmt: off
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple, Required, TypedDict


class About(NamedTuple):
    description: str
    default: object = None
'''
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# The client takes these by position or has a default, so they are not marked as required.
POSITIONAL = {"name", "quasi_identifiers", "steps", "kind"}


class Module:
    """A TypedDict for each request and for the objects in its fields, but not for lists' items."""

    def __init__(self, schemas: dict[str, Schema]) -> None:
        self.schemas = schemas
        self.fields: dict[str, list[str]] = {}

    def add(self, name: str) -> None:
        schema = self.schemas[name]
        required = set(schema.get("required", ())) - POSITIONAL
        self.fields[name] = [
            self.field(field, about, field in required)
            for field, about in schema["properties"].items()
            if field != "file"  # a form's upload is an argument of its own
        ]

    def field(self, name: str, schema: Schema, is_required: bool) -> str:
        about = json.dumps(" ".join(schema.get("description", "").split()))
        if schema.get("default") not in (None, [], {}):
            about += f", {schema['default']!r}"
        kind = f"Annotated[{self.union(schema, is_item=False)}, About({about})]"
        return f"    {name}: {f'Required[{kind}]' if is_required else kind}"

    def union(self, schema: Schema, *, is_item: bool) -> str:
        members = self.members(schema)
        choices = [choice for member in members for choice in choices_of(member)]
        kinds = [f"Literal{json.dumps(choices)}"] if choices else []
        kinds += [self.kind(member, is_item) for member in members if not choices_of(member)]
        return " | ".join(dict.fromkeys(kinds))

    def members(self, schema: Schema) -> list[Schema]:
        if name := schema.get("$ref", "").rpartition("/")[2]:
            return self.members(self.schemas[name] | {"name": name})
        if members := schema.get("anyOf") or schema.get("oneOf"):
            return [leaf for member in members for leaf in self.members(member)]
        return [schema]

    def kind(self, schema: Schema, is_item: bool) -> str:
        others = schema.get("additionalProperties")
        match schema.get("type"):
            case "string" if schema.get("format") in ("date", "date-time"):
                return "str | date"
            case "array":
                items = schema.get("items") or {"anyOf": schema.get("prefixItems")}
                return f"Sequence[{self.union(items, is_item=True)}]"
            case "object" if others is False and not is_item:
                self.add(schema["name"])
                return str(schema["name"])
            case "object":
                values = self.union(others, is_item=True) if isinstance(others, dict) else "Any"
                return f"Mapping[str, {values}]"
            case scalar:
                return SCALARS.get(str(scalar), "Any")

    def text(self) -> str:
        """A request that has all the fields of an earlier one extends it."""
        classes, earlier = [HEADER], dict[str, set[str]](TypedDict=set())
        for name, fields in self.fields.items():
            bases = [base for base, has in earlier.items() if has <= set(fields)]
            base = max(bases, key=lambda base: len(earlier[base]))
            own = [field for field in fields if field not in earlier[base]] or ["    pass"]
            classes.append("\n".join([f"class {name}({base}, total=False):", *own, ""]))
            if len(fields) > 2:  # fewer may be alike by chance
                earlier[name] = set(fields)
        return "\n\n".join(classes)


def choices_of(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def generate() -> str:
    from veilstat.ingest.options import ReadOptions
    from veilstat_server.main import create_app

    document = create_app().openapi()
    # Uploads send these as JSON inside a form, so the document does not describe them.
    reading = ReadOptions.model_json_schema()
    module = Module(reading["$defs"] | document["components"]["schemas"] | {"ReadOptions": reading})
    module.add("ReadOptions")
    for methods in document["paths"].values():
        for operation in methods.values():
            for body in operation.get("requestBody", {}).get("content", {}).values():
                for request in module.members(body["schema"]):
                    if "name" in request:
                        module.add(request["name"])
    return module.text()


if __name__ == "__main__":
    # The service imports the client, whose present types may be out of date or half merged.
    sys.modules["veilstat_client.requests"] = MagicMock()
    TARGET.write_text(generate(), encoding="utf-8")
