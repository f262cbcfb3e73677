"""A command's options, made from the fields of its request.

The fields are read from the client's request types, which are generated from the service's models.
The models themselves are slow to import, and most of them load NumPy.
"""

import re
from collections.abc import Callable, Collection, Sequence
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from rich.markup import escape

from veilstat_client.requests import About
from veilstat_client.transport import Json
from veilstat_server.cli.parsing import listed

_ALIASES = {"epsilon": ["-e"], "k": ["-k"], "quasi_identifiers": ["--keys", "-q"]}
_LISTED = "Repeat the option, or separate names by commas."


class Form:
    """How a field is written, where its type does not settle that. `settings` go to Typer."""

    def __init__(
        self, kind: Any, *flags: str, parse: Callable[[Any], Any] | None = None, **settings: Any
    ) -> None:
        self.kind, self.flags, self.parse, self.settings = kind, flags, parse, settings


class Options:
    """Marks a parameter that stands for a request's fields, and receives those that were given.

    Each field that is a scalar, a choice or a list of scalars becomes an option. `forms` give
    others a `Form`, or leave a field out with None. With `partial`, no option is required, since
    the command has another source for the fields.
    """

    def __init__(
        self,
        request: Any,
        *,
        partial: bool = False,
        panel: str | None = None,
        **forms: Form | None,
    ) -> None:
        self._panel = panel
        self._fields: dict[str, tuple[Form, About, bool]] = {}
        for name, annotation in request.__annotations__.items():
            is_required = name in request.__required_keys__
            kind, about = get_args(get_args(annotation)[0] if is_required else annotation)
            if form := forms.get(name, _form(kind)):
                self._fields[name] = form, about, is_required and not partial

    def parameters(self, taken: Collection[str]) -> list[Parameter]:
        """For Typer. `taken` are the fields for which the command has a parameter of its own."""
        return [self._parameter(name) for name in self._fields if name not in taken]

    def read(self, values: Json) -> Json:
        """Only what was given, so that the service applies its own defaults."""
        return {
            name: form.parse(values[name]) if form.parse else values[name]
            for name, (form, _, _) in self._fields.items()
            if values.get(name) is not None
        }

    def _parameter(self, name: str) -> Parameter:
        form, about, is_required = self._fields[name]
        flag = _flag(name)
        if form.kind is bool and about.default is not False:
            flag += f"/--no-{flag[2:]}"
        settings: Json = {
            "help": f"{about.description} {_LISTED}" if form.parse is listed else about.description,
            "show_default": not form.parse and bool(about.default) and str(about.default).lower(),
            "rich_help_panel": self._panel,
        } | form.settings
        settings["help"] = escape(re.sub(r"`(.+?)`", self._quoted, settings["help"]))
        option = typer.Option(*form.flags or (flag, *_ALIASES.get(name, ())), **settings)
        return keyword(name, Annotated[form.kind | None, option], ... if is_required else None)

    def _quoted(self, match: re.Match[str]) -> str:
        """Help names another field by its option, unless the word is also one of the choices."""
        is_choice = any(match[1] in get_args(form.kind) for form, _, _ in self._fields.values())
        return _flag(match[1]) if match[1] in self._fields and not is_choice else match[0]


def keyword(name: str, annotation: Any, default: object) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _form(kind: Any) -> Form | None:
    """That of the first member of a union that a command line can hold."""
    for member in get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]:
        if member in (str, int, float, bool) or get_origin(member) is Literal:
            return Form(member)
        if member == Sequence[str]:
            return Form(list[str], parse=listed, metavar="NAMES")
        if get_origin(member) is Sequence and get_origin(item := get_args(member)[0]) is Literal:
            return Form(list[str], parse=listed, metavar=",".join(get_args(item)))
        if member in (Sequence[int], Sequence[float]):
            return Form(list[int] if member == Sequence[int] else list[float])
    return None
