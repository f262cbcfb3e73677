"""Checks of the fields of a collection's config, which a device does not trust."""

from collections.abc import Sequence
from typing import Any, TypeGuard


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(rule)


def is_number(number: object, least: float, most: float) -> bool:
    return (
        isinstance(number, int | float) and not isinstance(number, bool) and least <= number <= most
    )


def is_whole(number: object, least: int, most: int) -> TypeGuard[int]:
    return isinstance(number, int) and is_number(number, least, most)


def as_tuple(items: object, name: str) -> tuple[Any, ...]:
    if not isinstance(items, Sequence) or isinstance(items, str):
        raise ValueError(f"{name} must be a list.")
    return tuple(items)


def as_object(fields: object, name: str) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise ValueError(f"{name} must be an object.")
    return fields
