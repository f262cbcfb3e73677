"""Small operations on sqlglot's trees."""

from collections.abc import Callable

from sqlglot import exp


def replace_nodes(
    tree: exp.Expr, kinds: tuple[type[exp.Expr], ...], change: Callable[[exp.Expr], exp.Expr]
) -> None:
    """From the leaves up, and a whole list at a time: one item at a time takes quadratic time."""
    parents = {id(node.parent): node.parent for node in tree.find_all(*kinds)}
    for parent in filter(None, reversed(parents.values())):
        exp.replace_children(parent, lambda n: change(n) if isinstance(n, kinds) else n)


def without_brackets(node: exp.Expr) -> exp.Expr:
    return without_brackets(node.this) if isinstance(node, exp.Paren) else node
