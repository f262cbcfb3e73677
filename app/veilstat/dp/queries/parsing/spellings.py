"""Rewrites what other databases and their tools write into the forms that the parser knows."""

import math
from datetime import UTC, datetime

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.trees import replace_nodes

SCHEMA = "public"

_CATALOGUES = {"information_schema", "pg_catalog", "sys"}
# The node for each name, and the parts that its arguments fill.
_ONE = ("this",)
_FUNCTIONS: dict[str, tuple[type[exp.Expr], tuple[str, ...]]] = {
    "var": (exp.Variance, _ONE),
    "varp": (exp.VariancePop, _ONE),
    "std": (exp.Stddev, _ONE),
    "stdevp": (exp.StddevPop, _ONE),
    "mean": (exp.Avg, _ONE),
    "count_big": (exp.Count, _ONE),
    "isnull": (exp.Coalesce, ("this", "expressions")),
    "percentile": (exp.Quantile, ("this", "quantile")),
    "approx_percentile": (exp.Quantile, ("this", "quantile")),
    "percentile_approx": (exp.Quantile, ("this", "quantile")),
}
_RESPELT = (
    exp.Anonymous,
    exp.ApproxDistinct,
    exp.ApproxQuantile,
    exp.CurrentDate,
    exp.CurrentSchema,
    exp.CurrentTimestamp,
    exp.Fetch,
    exp.Pi,
    exp.Subquery,
)


def without_top(tokens: list[Token]) -> list[Token]:
    """SELECT TOP 5 ... as SELECT ... LIMIT 5."""
    start = 2 if len(tokens) > 1 and tokens[1].token_type is TokenType.DISTINCT else 1
    match [token.token_type for token in tokens[start + 1 : start + 4]]:
        case [TokenType.NUMBER, *_]:
            count, end = tokens[start + 1], start + 2
        case [TokenType.L_PAREN, TokenType.NUMBER, TokenType.R_PAREN]:
            count, end = tokens[start + 2], start + 4
        case _:
            return tokens
    if (tokens[start].token_type, tokens[start].text.upper()) != (TokenType.VAR, "TOP"):
        return tokens
    rest = tokens[end:]
    while rest and rest[-1].token_type is TokenType.SEMICOLON:
        rest.pop()
    return [*tokens[:start], *rest, Token(TokenType.LIMIT, "LIMIT"), count]


def respell(select: exp.Select) -> None:
    _drop_schema(select)
    replace_nodes(select, _RESPELT, _respelt)


def _drop_schema(select: exp.Select) -> None:
    """A dataset's name is unique in the service, so its one schema answers to any name.

    Statements from elsewhere then run as written, unless they tell two schemas apart.
    """
    named = [node for node in select.find_all(exp.Table, exp.Column) if node.args.get("db")]
    schemas = {node.text("db").lower() for node in named}
    if schemas & _CATALOGUES:
        raise InvalidRequest(
            "There are no system tables. GET /v1/datasets lists the tables, as the driver does, "
            "and SELECT * FROM name LIMIT 0 gives the columns of one."
        )
    if len(schemas) > 1:
        raise InvalidRequest(f"The SQL names several schemas, and there is only {SCHEMA!r}.")
    ctes = {cte.alias.lower() for cte in select.find_all(exp.CTE)} if named else set()
    for node in named:
        if isinstance(node, exp.Table) and node.name.lower() in ctes:
            raise InvalidRequest(f"A CTE and a dataset are called {node.name!r}. Rename the CTE.")
        node.set("db", None)
        node.set("catalog", None)


def _respelt(node: exp.Expr) -> exp.Expr:
    parts = _parts(node)
    match node:
        case exp.CurrentTimestamp() | exp.Anonymous() if _is_now(node):
            raise InvalidRequest(
                "With the present time in it, every repeat of a query would be charged. Write "
                "CURRENT_DATE, or a time."
            )
        case exp.Anonymous() if node.name.lower() in _FUNCTIONS:
            return _function(node)
        case exp.ApproxDistinct() if parts == {"this"}:
            return exp.Count(this=exp.Distinct(expressions=[node.this]))
        case exp.ApproxQuantile() if parts == {"this", "quantile"}:
            return exp.Quantile(this=node.this, quantile=node.args["quantile"])
        case exp.CurrentDate() if not parts:
            return _constant(node, exp.cast(exp.convert(str(datetime.now(UTC).date())), "date"))
        case exp.CurrentSchema():
            return _constant(node, exp.convert(SCHEMA))
        case exp.Pi():
            return _constant(node, exp.convert(math.pi))
        case exp.Fetch() if _is_plain_count(node):
            return exp.Limit(expression=node.args.get("count") or exp.convert(1))
        case exp.Subquery() if isinstance(node.parent, exp.From | exp.Join):
            return _bare_table(node) or node
    return node


def _is_now(node: exp.Expr) -> bool:
    return isinstance(node, exp.CurrentTimestamp) or node.name.lower() in ("now", "getdate")


def _function(call: exp.Expr) -> exp.Expr:
    kind, names = _FUNCTIONS[call.name.lower()]
    if len(call.expressions) != len(names):
        return call
    given = zip(names, call.expressions, strict=True)
    return kind(**{name: [item] if name == "expressions" else item for name, item in given})


def _constant(node: exp.Expr, value: exp.Expr) -> exp.Expr:
    """Where it is a result by itself, it keeps its name."""
    is_result = isinstance(node.parent, exp.Select) and node.arg_key == "expressions"
    return value.as_(node.sql_name().lower()) if is_result and isinstance(node, exp.Func) else value


def _is_plain_count(fetch: exp.Expr) -> bool:
    options = fetch.args.get("limit_options")
    return not (options and (options.args.get("percent") or options.args.get("with_ties")))


def _bare_table(subquery: exp.Subquery) -> exp.Expr | None:
    """For (t) AS v and (SELECT * FROM t) AS v, which then need nothing that joins need."""
    inner = subquery.this
    if isinstance(inner, exp.Select) and _parts(inner) == {"expressions", "from_"}:
        if len(inner.expressions) != 1 or inner.expressions[0] != exp.Star():
            return None
        inner = inner.args["from_"].this
    if not (isinstance(inner, exp.Table) and _parts(inner) == {"this"}):
        return None
    if _parts(subquery) - {"this", "alias"} or subquery.alias_column_names:
        return None
    inner.set("alias", subquery.args.get("alias"))
    return inner


def _parts(node: exp.Expr) -> set[str]:
    return {name for name, part in node.args.items() if part}
