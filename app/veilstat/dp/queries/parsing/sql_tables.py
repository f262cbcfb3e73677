"""The datasets that a statement names, which must be known before any policy is."""

from sqlglot import exp

from veilstat.core.errors import InvalidRequest
from veilstat.dp.queries.parsing.syntax import SUPPORTED, only, unsupported
from veilstat.privacy.plan.joins.joiner import MAX_TABLES


def reads_one_table(select: exp.Select) -> bool:
    return not select.args.get("joins") and len(list(select.find_all(exp.Select))) == 1


def tables_of(select: exp.Select) -> tuple[str, ...]:
    """The datasets that it names, in the order of the text."""
    tables = (table for table in select.find_all(exp.Table, bfs=False) if not _is_cte(table))
    names = tuple(dict.fromkeys(map(table_name, tables)))
    if not 0 < len(names) <= MAX_TABLES:
        raise InvalidRequest(f"Name 1 to {MAX_TABLES} datasets after FROM. {SUPPORTED}")
    return names


def table_name(table: exp.Table) -> str:
    only(table, ("this", "alias"))
    if not isinstance(table.this, exp.Identifier):
        raise unsupported(table)
    return table.name.lower()


def _is_cte(table: exp.Table) -> bool:
    """A CTE sees those before it, and the query sees them all."""
    path: list[exp.Expr] = [table]
    while (node := path[-1].parent) is not None:
        if clause := node.args.get("with_"):
            for cte in clause.expressions:
                if any(cte is step for step in path):
                    break
                if cte.alias.lower() == table.name.lower():
                    return True
        path.append(node)
    return False
