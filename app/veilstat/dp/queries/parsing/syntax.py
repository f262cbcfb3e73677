"""Parses SQL text, and refuses whatever is not understood in full."""

import logging
from collections.abc import Collection
from itertools import accumulate, pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.parameters import Binding, Parameters
from veilstat.dp.queries.parsing.spellings import respell, without_top

MAX_NESTING = 32
MAX_WORDS = 20_000
MAX_SELECTS_AND_JOINS = 48
MAX_WINDOWS = 16

SUPPORTED = (
    "Supported: SELECT keys and aggregates FROM datasets, with JOIN, WHERE, GROUP BY, HAVING, ORDER"
    " BY, LIMIT, WITH and subqueries."
    " Aggregates: COUNT, COUNT(DISTINCT unit), SUM, AVG, VARIANCE, STDDEV, MEDIAN, QUANTILE,"
    " COVAR_SAMP, CORR and REGR_SLOPE, each with FILTER."
    " Expressions: comparisons, IN, BETWEEN, LIKE, IS NULL, AND, OR,"
    " NOT, + - * /, ABS, FLOOR, CEIL, ROUND, CASE, COALESCE, NULLIF, LOWER, UPPER, WIDTH_BUCKET,"
    " %, LN, EXP, SQRT, POWER, SUBSTRING, LENGTH, INTERVAL, DATE_DIFF, AT TIME ZONE, EXTRACT and"
    " DATE_TRUNC. Windows may stand over the results."
)

# On odd input sqlglot fails in more ways than it declares.
_PARSER_FAULTS = (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError)
_DIALECT = Dialect.get_or_raise("duckdb")
# The parser backtracks over some of these, taking exponential time when they nest.
_NEVER_NEEDED = {TokenType.L_BRACE}
_STARTS = (TokenType.SELECT, TokenType.WITH)
_LIST_TOKENS = {TokenType.NUMBER, TokenType.STRING, TokenType.COMMA}
_NESTING = {
    **dict.fromkeys([TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE], 1),
    **dict.fromkeys([TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END], -1),
}
# sqlglot drops further arguments of these without a word, such as a time zone.
_MOST_ARGUMENTS = {
    **dict.fromkeys(["COUNT_IF", "COUNTIF", "DAYOFWEEK", "DAY_OF_WEEK", "WEEKDAY"], 1),
    **dict.fromkeys(["DATE_TRUNC", "DATETRUNC", "QUANTILE", "QUANTILE_CONT", "QUANTILE_DISC"], 2),
    "WIDTH_BUCKET": 4,
}

logging.getLogger("sqlglot").disabled = True  # its warnings quote the query


def parse_select(sql: str, parameters: Parameters = ()) -> exp.Select:
    try:
        tokens = _DIALECT.tokenize(sql)
        _screen(tokens)
        _screen_windows(tokens)
        _count_arguments(tokens)
        binding = Binding(without_top(tokens), parameters)
        parser = _DIALECT.parser(max_nodes=20 * len(tokens) + 100)
        statements = [statement for statement in parser.parse(binding.marked, sql) if statement]
    except ParseError as error:
        fault = error.errors[0] if error.errors else {}
        place = (
            f" at line {fault['line']}, near {fault['highlight']!r}" if fault.get("line") else ""
        )
        raise InvalidRequest(f"The SQL cannot be parsed{place}. {SUPPORTED}") from None
    except _PARSER_FAULTS:
        raise InvalidRequest(f"The SQL cannot be parsed. Check its quotes. {SUPPORTED}") from None
    match statements:
        case [exp.Select() as select]:
            binding.bind(select)
            respell(select)
            return select
        case [exp.SetOperation()]:
            raise InvalidRequest(
                "UNION ALL may stand in a subquery. Aggregate its rows outside it."
            )
    raise InvalidRequest(f"Send one SELECT statement. {SUPPORTED}")


def written(node: exp.Expr) -> str:
    """A node as SQL again, for a name or a refusal."""
    try:
        return node.sql("duckdb")
    except _PARSER_FAULTS:
        return node.key.upper()


def unsupported(node: exp.Expr) -> InvalidRequest:
    return InvalidRequest(f"{written(node):.100} is not supported. {SUPPORTED}")


def only(node: exp.Expr, understood: Collection[str]) -> None:
    """Ignoring a part of a node would answer another question than the one asked."""
    for name, part in node.args.items():
        if part and name not in understood:
            first = part[0] if isinstance(part, list) else part
            raise unsupported(first if isinstance(node, exp.Select) and name != "kind" else node)


def _screen(tokens: list[Token]) -> None:
    if not tokens or tokens[0].token_type not in _STARTS:
        raise InvalidRequest(f"The SQL must start with SELECT or WITH. {SUPPORTED}")
    if (
        sum(token.token_type in (*_STARTS, TokenType.JOIN) for token in tokens)
        > MAX_SELECTS_AND_JOINS
    ):
        raise InvalidRequest(
            f"The SQL may have SELECT, WITH and JOIN {MAX_SELECTS_AND_JOINS} times."
        )
    if sum(token.token_type not in _LIST_TOKENS for token in tokens) > MAX_WORDS:
        raise InvalidRequest(f"The SQL may have {MAX_WORDS:,} names, keywords and signs.")
    depth = 0
    for token in tokens[1:]:
        if token.token_type in _NEVER_NEEDED:
            raise InvalidRequest(f"{token.text.upper()} is not supported. {SUPPORTED}")
        depth = max(0, depth + _NESTING.get(token.token_type, 0))
        if depth > MAX_NESTING:
            raise InvalidRequest(f"The SQL may nest {MAX_NESTING} deep.")


def _screen_windows(tokens: list[Token]) -> None:
    """The parser backtracks over a window within a window."""
    places = [place for place, token in enumerate(tokens) if token.token_type is TokenType.OVER]
    if len(places) > MAX_WINDOWS:
        raise InvalidRequest(f"The SQL may have {MAX_WINDOWS} windows.")
    for place, following in pairwise(places):
        steps = (_NESTING.get(token.token_type, 0) for token in tokens[place + 1 : following])
        if min(accumulate(steps), default=1) > 0:
            raise InvalidRequest("A window cannot stand in another one.")


def _count_arguments(tokens: list[Token]) -> None:
    calls: list[tuple[str, int]] = []  # for each open bracket, the word before it and its arguments
    for before, token in pairwise(tokens):
        if token.token_type in (TokenType.L_PAREN, TokenType.L_BRACKET):
            calls.append((before.text.upper(), 1))
        elif calls and token.token_type is TokenType.COMMA:
            calls[-1] = calls[-1][0], calls[-1][1] + 1
        elif calls and token.token_type in (TokenType.R_PAREN, TokenType.R_BRACKET):
            name, count = calls.pop()
            if count > _MOST_ARGUMENTS.get(name, count):
                raise InvalidRequest(
                    f"{name} has {count} arguments, and takes {_MOST_ARGUMENTS[name]}."
                )
