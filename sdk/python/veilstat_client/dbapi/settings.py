"""What a connection says about its queries, and what a statement's comment says in its place."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from veilstat_client.transport import Json

_COSTS = ("epsilon", "rho")
_BOUNDS = "bounds."
_FLAGS = {"true": True, "false": False, "1": True, "0": False}
_MARK = re.compile(r"\s*veilstat:", re.IGNORECASE)
# Text and quoted names are matched too, so that a value which looks like a comment is passed over.
_TEXT_OR_COMMENT = re.compile(
    r"""
      (?<!\w)[eE]'(?:[^'\\]|\\.|'')*+'
    | '[^']*+' | "[^"]*+"
    | (?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$) .*? (?:(?P=tag)|\Z)
    | --(?P<line>[^\r\n]*)
    | /\*(?P<block>.*?)(?:\*/|\Z)
    """,
    re.VERBOSE | re.DOTALL,
)


def _flag(text: str) -> bool:
    return _FLAGS[text.lower()]


def _range(text: str) -> list[float]:
    low, high = map(float, text.split(":"))
    return [low, high]


_Reader = tuple[Callable[[str], Any], str]
_NUMBER: _Reader = (float, "a number such as 0.1")
_WHOLE: _Reader = (int, "a whole number")
_FLAG: _Reader = (_flag, "true or false")
_OF_CONNECTION: dict[str, _Reader] = {
    "epsilon": _NUMBER,
    "delta": _NUMBER,
    "rho": _NUMBER,
    "mechanism": (str, "laplace or gaussian"),
    "intervals": _FLAG,
    "weighted": _FLAG,
    "select_groups": _FLAG,
    "max_rows_per_unit": _WHOLE,
    "max_groups_per_unit": _WHOLE,
    "version": _WHOLE,
}
# With `fresh` on a connection, every refresh and retry of a tool would pay again.
_OF_STATEMENT = _OF_CONNECTION | {"fresh": _FLAG}


def connection_settings(given: Mapping[str, object]) -> Json:
    """They may be text, as in a URL. Raises ValueError."""
    stated = {name: str(value) for name, value in given.items() if value is not None}
    return {name: _read(name, text, _OF_CONNECTION) for name, text in stated.items()}


def statement_settings(sql: str, defaults: Json) -> Json:
    """`defaults`, overridden by `/* veilstat: epsilon=0.5 */`. Raises ValueError."""
    own: Json = {}
    for name, text in _stated_in(sql):
        if name.startswith(_BOUNDS):
            ends = _read(name, text, {name: (_range, "two numbers such as 0:100")})
            own.setdefault("bounds", {})[name.removeprefix(_BOUNDS)] = ends
        elif own.setdefault(name, value := _read(name, text, _OF_STATEMENT)) != value:
            raise ValueError(f"The statement's comments give {name} two values. Keep one.")
    replaced = _COSTS if own.keys() & _COSTS else ()
    return {name: value for name, value in defaults.items() if name not in replaced} | own


def _stated_in(sql: str) -> Iterator[tuple[str, str]]:
    if "veilstat:" not in sql.lower():
        return
    for found in _TEXT_OR_COMMENT.finditer(sql):
        comment = found["line"] or found["block"] or ""
        if mark := _MARK.match(comment):
            for item in shlex.split(re.sub(r"\s*=\s*", "=", comment[mark.end() :])):
                name, _, text = item.rpartition("=")
                yield name or text, text.rstrip(",")


def _read(name: str, text: str, readers: Mapping[str, _Reader]) -> Any:
    if name not in readers:
        raise ValueError(f"{name!r:.100} is no setting here. Use one of {', '.join(readers)}.")
    read, expected = readers[name]
    try:
        return read(text)
    except (KeyError, ValueError):
        raise ValueError(f"{name} takes {expected}, and not {text!r:.100}.") from None
