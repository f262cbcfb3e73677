"""Rewrites the OpenAPI document on standard input for a language that has no union types.

Jobs become classes under one interface, which their `kind` chooses between. Any other union
becomes `Any`, where the generator would make a class that holds none of its members.
"""

import json
import sys
from typing import Any

Json = dict[str, Any]

_REFERENCES = "#/components/schemas/"
_NULL = {"type": "null"}
# Each member of these unions fits in the one class that is named.
_WIDEST = {
    frozenset({"integer", "number"}): {"type": "number"},
    frozenset({"Charged", "ChargedRho"}): {"$ref": _REFERENCES + "Charged"},
}
_INCLUDE = "com.fasterxml.jackson.annotation.JsonInclude"
_ALWAYS_SENT = f"@get:{_INCLUDE}({_INCLUDE}.Include.ALWAYS)"


def jobs_as_subclasses(schemas: Json) -> None:
    discriminator = schemas["AnyJob"]["discriminator"]
    jobs = [reference.removeprefix(_REFERENCES) for reference in discriminator["mapping"].values()]
    shared = schemas["JobSummary"]
    for name, schema in schemas.items():
        if name != "AnyJob" and name.endswith("Job") and "oneOf" in schema:
            schemas[name] = {"$ref": _REFERENCES + "AnyJob"}
    schemas["AnyJob"] = shared | {"title": "AnyJob", "discriminator": discriminator}
    for name in jobs:
        own = {
            k: v for k, v in schemas[name]["properties"].items() if k not in shared["properties"]
        }
        parent = {"$ref": _REFERENCES + "AnyJob"}
        schemas[name] = {"allOf": [parent, {"type": "object", "properties": own}]}


def send_required_nulls(schemas: Json) -> None:
    """The client leaves nulls out, but a policy must say `"privacy_unit": null`."""
    schemas["PolicyBody"]["required"] = ["privacy_unit"]  # linked and public tables may say so too
    for schema in schemas.values():
        for name in schema.get("required", ()):
            options = schema["properties"][name].get("anyOf", ())
            if _NULL in options:
                options[0]["x-field-extra-annotation"] = _ALWAYS_SENT


def without_unions(node: Any) -> Any:
    if isinstance(node, list):
        return [without_unions(item) for item in node]
    if not isinstance(node, dict):
        return node
    options = node.get("anyOf") or node.get("oneOf") or []
    members = [option for option in options if option != _NULL]
    if len(members) > 1:
        kinds = frozenset(m.get("type") or m.get("$ref", "").split("/")[-1] for m in members)
        member = _WIDEST.get(kinds, {})
        return {"anyOf": [member, _NULL]} if member and _NULL in options else member
    if node.get("type") == "integer":
        node = node | {"format": "int64"}  # page cursors and ids outgrow an Int
    # The service applies its own defaults, and the generator misspells some.
    return {k: without_unions(v) for k, v in node.items() if k != "default"}


if __name__ == "__main__":
    document = json.load(sys.stdin)
    schemas = document["components"]["schemas"]
    schemas["Charged"]["properties"]["rho"] = schemas["ChargedRho"]["properties"]["rho"]
    jobs_as_subclasses(schemas)
    send_required_nulls(schemas)
    json.dump(without_unions(document), sys.stdout)
