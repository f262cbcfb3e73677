"""The counts behind k, l and t, for a table whose rows cannot be fetched. For its owner alone."""

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from veilstat.core.columns import Column
from veilstat.engines.expressions import ExpressionCompiler
from veilstat.engines.session import Session, Statement


class ClassCounts:
    """The equivalence classes of `keys`. Rows with no unit count as one person."""

    def __init__(
        self,
        session: Session,
        stored: Sequence[Column],
        keys: Sequence[Column],
        unit: Column | None,
    ) -> None:
        self._session, self._compiler = session, ExpressionCompiler(stored)
        self._columns = {f"key_{i}": key for i, key in enumerate(keys)}
        self._keys = ", ".join(self._columns)
        self._has_units = unit is not None
        if unit is not None:
            self._columns["unit"] = unit

    def sizes(self) -> pa.Table:
        """Each `size` that a class has, its `classes`, and the `people` with no smaller class."""
        if not self._has_units:
            return self._run(
                "SELECT size, COUNT(*) AS classes, SUM(size) AS people "
                "FROM (SELECT COUNT(*) AS size FROM members GROUP BY {keys}) GROUP BY size"
            )
        return self._run("""
            SELECT size, COUNT_IF(in_class = 1) AS classes, COUNT_IF(in_unit = 1) AS people
            FROM (
                SELECT *, ROW_NUMBER() OVER (PARTITION BY unit ORDER BY size) AS in_unit
                FROM (
                    SELECT unit, COUNT(*) OVER class AS size,
                        ROW_NUMBER() OVER (PARTITION BY {keys} ORDER BY unit) AS in_class
                    FROM members WINDOW class AS (PARTITION BY {keys})
                )
            ) GROUP BY size
        """)

    def cells(self, sensitive: Column, most: int) -> pa.Table:
        """The keys, `value`, the `people` who have it, and those `attributed` to it."""
        attributed = "COUNT_IF(preference = 1)" if self._has_units else "COUNT(*)"
        return self._run(
            f"SELECT {{keys}}, value, COUNT(*) AS people, {attributed} AS attributed "  # noqa: S608
            f"FROM ({self._ranked}) GROUP BY {{keys}}, value LIMIT {int(most)}",
            sensitive,
        )

    def people_disclosed(self, sensitive: Column) -> int:
        """The units in any class whose people are all attributed to one value."""
        found = self._run(
            f"""
            SELECT COUNT(*) FROM (
                SELECT DISTINCT unit FROM (
                    SELECT unit, COUNT(*) OVER (PARTITION BY {{keys}}) AS size,
                        COUNT(*) OVER (PARTITION BY {{keys}}, value) AS alike
                    FROM ({self._ranked}) WHERE preference = 1
                ) WHERE alike = size
            )
            """,  # noqa: S608
            sensitive,
        )
        return int(found.column(0)[0].as_py())

    @property
    def _ranked(self) -> str:
        """A person counts under the most widely shared of their values; ties go to the later."""
        if not self._has_units:
            return "SELECT * FROM members"
        return """
            SELECT *, ROW_NUMBER() OVER (
                PARTITION BY {keys}, unit ORDER BY shared DESC, value DESC NULLS FIRST
            ) AS preference
            FROM (SELECT *, COUNT(*) OVER (PARTITION BY {keys}, value) AS shared FROM members)
        """

    def _run(self, sql: str, sensitive: Column | None = None) -> pa.Table:
        columns = self._columns | ({"value": sensitive} if sensitive else {})
        cells = (self._compiler.compile(column).as_(name) for name, column in columns.items())
        members = exp.select(*cells).from_(self._session.rows()).distinct(distinct=self._has_units)
        select = exp.maybe_parse(sql.format(keys=self._keys), into=exp.Select, dialect="duckdb")
        return self._session.run(Statement(select.with_("members", as_=members)))
