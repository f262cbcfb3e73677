"""The time zones that the embedded engine knows."""

from functools import cache

import duckdb


@cache
def time_zones() -> frozenset[str]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        names = connection.execute("SELECT name FROM pg_timezone_names()").fetchall()
    # Its abbreviations mislead: BST is Bangladesh.
    return frozenset(name for (name,) in names if "/" in name or name == "UTC")
