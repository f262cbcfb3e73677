"""Reads and writes long JSON in steps, between which other threads can run.

A compiled parser or writer keeps the interpreter's lock from start to end, whatever its thread.
"""

import json
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from typing import Any

from pydantic import BaseModel

_LONG_TEXT = 2**18
_ITEMS_IN_STEP = 200


def load_json(text: str | bytes) -> Any:
    return json.loads(text, cls=_DecoderInPython if len(text) > _LONG_TEXT else None)


def dump_json(model: BaseModel) -> str:
    """The same text as `model_dump_json`."""
    if not any(_is_long(value) for _, value in model):
        return model.model_dump_json()
    return "{" + ",".join(_field(model, name) for name in type(model).model_fields) + "}"


def _field(model: BaseModel, name: str) -> str:
    def written(value: object) -> str:
        alone = model.model_copy(update={name: value}).model_dump_json(include={name})
        return alone.removeprefix(f'{{"{name}":').removesuffix("}")

    if not _is_long(value := getattr(model, name)):
        return f'"{name}":{written(value)}'
    starts = range(0, len(value), _ITEMS_IN_STEP)
    steps = (written(value[start : start + _ITEMS_IN_STEP])[1:-1] for start in starts)
    return f'"{name}":[{",".join(steps)}]'


def _is_long(value: object) -> bool:
    return isinstance(value, list) and len(value) > _ITEMS_IN_STEP


class _DecoderInPython(json.JSONDecoder):
    def __init__(self) -> None:
        super().__init__()
        self.scan_once = py_make_scanner(self)
