"""Bound parameters. They join the tree after it is parsed, so no value is ever read as SQL."""

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from veilstat.core.errors import InvalidRequest
from veilstat.core.values import JsonValue
from veilstat.dp.queries.parsing.trees import replace_nodes, without_brackets
from veilstat.dp.queries.requests import MAX_SQL_LENGTH

Parameters = Sequence[JsonValue | None] | Mapping[str, JsonValue | None]

_NAMING = (exp.Table, exp.TableAlias, exp.Column, exp.Dot, exp.Identifier, exp.Lateral)


class Binding:
    """For one statement: `marked` goes to the parser, and then the tree to `bind`."""

    def __init__(self, tokens: list[Token], given: Parameters) -> None:
        self._given = given
        self._keys: dict[str, int | str] = {}
        self.marked = list(self._mark(tokens))
        self._check()

    def bind(self, select: exp.Expr) -> None:
        if self._keys:
            replace_nodes(select, (exp.Placeholder,), self._value)
            _check_positions(select)

    def _mark(self, tokens: list[Token]) -> Iterator[Token]:
        """Gives each placeholder a name of its own, since a tree does not keep the text's order."""
        is_name = False
        for token, following in zip(tokens, [*tokens[1:], None], strict=True):
            if is_name:
                is_name = False
            elif token.token_type is TokenType.PLACEHOLDER:
                yield from self._placeholder(token, len(self._keys))
            elif is_name := following is not None and _is_named(token, following):
                yield from self._placeholder(token, following.text if following else "")
            else:
                yield token

    def _placeholder(self, token: Token, key: int | str) -> Iterator[Token]:
        self._keys[name := f"parameter {len(self._keys) + 1}"] = key
        for kind, text in ((TokenType.PARAMETER, "$"), (TokenType.VAR, name)):
            yield Token(kind, text, token.line, token.col, token.start, token.end)

    def _check(self) -> None:
        given, keys = self._given, list(self._keys.values())
        if isinstance(given, Mapping):
            if lacking := [key for key in keys if key not in given]:
                shown = "?" if isinstance(lacking[0], int) else f":{lacking[0]:.100}"
                raise _refusal(f"No value is given for {shown}. An object's go with :name.")
        elif any(isinstance(key, str) for key in keys):
            raise _refusal("Give the values of :name as an object, or write ? for a list's.")
        elif len(keys) != len(given):
            raise _refusal(f"The SQL has ? {len(keys)} times, and {len(given)} values are given.")
        if sum(len(str(self._given_for(key))) for key in keys) > MAX_SQL_LENGTH:
            raise _refusal(f"The values may have {MAX_SQL_LENGTH:,} characters, with repeats.")

    def _given_for(self, key: int | str) -> JsonValue | None:
        given = self._given
        return given[str(key)] if isinstance(given, Mapping) else given[int(key)]

    def _value(self, placeholder: exp.Expr) -> exp.Expr:
        if placeholder.name not in self._keys:
            return placeholder
        if isinstance(placeholder.parent, _NAMING) or placeholder.arg_key == "alias":
            raise _refusal("A parameter is a value, and cannot stand for a name.")
        value = self._given_for(self._keys[placeholder.name])
        literal = exp.convert(value)
        literal.meta["is_bound"] = True
        return literal


def _is_named(colon: Token, name: Token) -> bool:
    is_word = name.text.isidentifier() and name.end - name.start + 1 == len(name.text)
    return colon.token_type is TokenType.COLON and name.start == colon.end + 1 and is_word


def _check_positions(select: exp.Expr) -> None:
    """A number written there would pick a result by its position."""
    for clause in select.find_all(exp.Group, exp.Order):
        keys = (key.this if isinstance(key, exp.Ordered) else key for key in clause.expressions)
        if any(without_brackets(key).meta.get("is_bound") for key in keys):
            raise _refusal("A parameter is a value, and cannot pick what to group or order by.")


def _refusal(detail: str) -> InvalidRequest:
    return InvalidRequest(detail, field="parameters")
