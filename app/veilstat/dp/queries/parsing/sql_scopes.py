"""What the names in one SELECT of a statement with joins or subqueries stand for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from veilstat.core.columns import Column, find_column
from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.joined_builder import (
    GrowingRows,
)
from veilstat.dp.queries.parsing.sql import called
from veilstat.dp.queries.parsing.syntax import only, unsupported, written
from veilstat.privacy.plan.expressions import Expression

Outputs = list[tuple[str, Expression]]


@dataclass(frozen=True)
class Cte:
    definition: exp.CTE
    earlier: Mapping[str, "Cte"]


@dataclass
class Scope:
    """What the names in one SELECT stand for."""

    read_subquery: Callable[[exp.Expr, "Scope"], Expression | None]
    ctes: Mapping[str, Cte]
    outer: "Scope | None"
    sources: dict[str, Outputs] = field(default_factory=dict)
    shared: Outputs = field(default_factory=list)
    """The columns that USING names, as the left side has them."""
    aliases: set[str] = field(default_factory=set)
    """Of its results, in lower case."""
    rows: GrowingRows | None = None
    """Once the tables are joined."""

    @property
    def grown(self) -> GrowingRows:
        if self.rows is None:
            raise InvalidRequest("A subquery cannot stand in ON. Move it to WHERE.")
        return self.rows

    def has(self, name: str) -> bool:
        return any(own.lower() == name.lower() for own, _ in self._outputs(""))

    def column(self, node: exp.Column) -> Expression:
        return self._named(node)[1]

    def name_of(self, node: exp.Column) -> str:
        return self._named(node)[0]

    def subquery(self, node: exp.Expr) -> Expression | None:
        return self.read_subquery(node, self)

    def starred(self, node: exp.Expr) -> Outputs:
        only(node.this if isinstance(node, exp.Column) else node, ())
        table = node.text("table").lower()
        if (table and table not in self.sources) or (self.shared and not table):
            raise InvalidRequest(f"List the columns in place of {written(node)}.")
        return list(self._outputs(table))

    def _outputs(self, table: str) -> Iterator[tuple[str, Expression]]:
        for alias, outputs in self.sources.items():
            if table in ("", alias):
                yield from outputs

    def _named(self, node: exp.Column) -> tuple[str, Expression]:
        only(node, ("this", "table"))
        table, name = node.table.lower(), node.name
        if not table and (shared := called(name, self.shared)):
            return name, shared
        alike = [item for item in self._outputs(table) if item[0].lower() == name.lower()]
        if len(alike) == 1:
            return alike[0]
        if alike:
            exact = [item for item in alike if item[0] == name]
            if len(exact) == 1 and any(set(alike) <= set(own) for own in self.sources.values()):
                return exact[0]
            raise InvalidRequest(f"{name!r} is ambiguous. Put its table's name before it.")
        if self.outer and table not in self.sources and self.outer._knows(table, name):
            if not table and name.lower() in self.aliases:  # dialects differ on which it is
                raise InvalidRequest(
                    f"{name!r} is both a result of the subquery and a column outside it. Rename "
                    "the result, or put the table's name before the column."
                )
            return self.outer._named(node)
        if table and table not in self.sources:
            raise InvalidRequest(f"{node.table!r} is not a table after FROM.")
        find_column((Column(own, item.type) for own, item in self._outputs(table)), name)
        raise unsupported(node)

    def _knows(self, table: str, name: str) -> bool:
        is_here = table in self.sources if table else self.has(name)
        return is_here or bool(self.outer and self.outer._knows(table, name))


def with_ctes(query: exp.Expr, ctes: Mapping[str, Cte]) -> Mapping[str, Cte]:
    if clause := query.args.get("with_"):
        only(clause, ("expressions",))
        if len({cte.alias.lower() for cte in clause.expressions}) < len(clause.expressions):
            raise InvalidRequest("Two CTEs have one name. Rename one.")
        for cte in clause.expressions:
            only(cte, ("this", "alias", "materialized"))
            ctes = {**ctes, cte.alias.lower(): Cte(cte, ctes)}
    return ctes
