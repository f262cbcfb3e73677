"""Finishes the OpenAPI document, so that clients generated from it read well."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_pascal

from veilstat_server.http.problems import Problem

Json = dict[str, Any]

_REFERENCES = "#/components/schemas/"


def finished(draft: Json, job_results: Mapping[str, type[BaseModel]]) -> Json:
    """`job_results` has the result of each kind of job."""
    document = deepcopy(draft)
    schemas = document["components"]["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    names = _type_jobs(schemas, job_results)
    names |= {name: _plain_name(name) for name in schemas}

    for node in _objects(document):
        if isinstance(reference := node.get("$ref"), str):
            node["$ref"] = _REFERENCES + names[reference.removeprefix(_REFERENCES)]
    document["components"]["schemas"] = {
        names[name]: schemas[name] | {"title": names[name]}
        for name in sorted(schemas, key=names.__getitem__)
    }
    if len(document["components"]["schemas"]) < len(schemas):
        raise ValueError("Two schemas have come to share a name.")
    # These only repeat the field's name, and generators would name types after them.
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            field.pop("title", None)
    return document


def _type_jobs(schemas: Json, results: Mapping[str, type[BaseModel]]) -> dict[str, str]:
    """Puts a schema for each kind in place of the generic ones. Returns what replaces which."""
    template, kinds = schemas["AnyJob"], {}
    for kind, result in results.items():
        reference = _REFERENCES + result.__name__
        kinds[reference] = kind
        job = schemas[_job_name(kind)] = deepcopy(template)
        job["description"] = f"A job of the kind `{kind}`."
        job["properties"]["kind"]["const"] = kind
        job["properties"]["result"]["anyOf"] = [{"$ref": reference}, {"type": "null"}]
    schemas["AnyJob"] = _one_of(list(results))

    replaced = {}
    for name in [name for name in schemas if re.search("(^|__)Job_", name)]:
        options = schemas.pop(name)["properties"]["result"]["anyOf"]
        possible = [kinds[option["$ref"]] for option in options if "$ref" in option]
        replaced[name] = _job_name("_or_".join(possible))
        if len(possible) > 1:
            schemas[replaced[name]] = _one_of(possible)
    return replaced


def _job_name(kind: str) -> str:
    return f"{to_pascal(kind)}Job"


def _one_of(kinds: list[str]) -> Json:
    mapping = {kind: _REFERENCES + _job_name(kind) for kind in kinds}
    return {
        "description": "A job. Its `kind` says which result it has.",
        "oneOf": [{"$ref": reference} for reference in mapping.values()],
        "discriminator": {"propertyName": "kind", "mapping": mapping},
    }


def _plain_name(name: str) -> str:
    """FastAPI names a form after its route."""
    if name.startswith("Body_"):
        return f"{to_pascal(name.removeprefix('Body_'))}Form"
    return name


def _objects(node: object) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)
