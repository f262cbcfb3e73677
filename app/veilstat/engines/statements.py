"""Compiles a scan's requests to SELECT statements."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from veilstat.core.columns import ColumnType, find_column
from veilstat.core.values import Value
from veilstat.engines.censoring import outside
from veilstat.engines.expressions import ExpressionCompiler, Sql, binary, cast, integer
from veilstat.engines.session import Session, Statement
from veilstat.engines.terms import TermCompiler, as_mask, product
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.plan.terms import Cell, Clamped, Rows, Sum, Term
from veilstat.privacy.policy import Policy

DISTINCT_TABLE = "distinct_rows"
UNITS_TABLE = "units"
GROUPS_TABLE = "given_groups"
_MASK = "mask"


class StatementBuilder:
    """Builds one statement on the policy's view of the rows.

    An inner SELECT reads the view and computes each value once. The outer one weights and sums.

    Where the session masks rows, the request's filter drops none. It becomes a column of 0 and 1,
    by which every sum and count is multiplied.
    """

    def __init__(self, session: Session, policy: Policy, rows: Rows) -> None:
        if policy.rules.public or (policy.rules.link and policy.unit is None):
            raise ValueError("These rows have not been stamped with their privacy unit.")
        self.expressions = ExpressionCompiler(policy.columns)
        self._session = session
        self._policy = policy
        self._rows = rows
        self._terms = TermCompiler(self.expressions)
        self._masked_by = rows.filter if session.masks_rows else None
        for key in rows.distinct or ():
            self._terms.value(key)

    def view(self, *projections: Sql) -> exp.Select:
        """The rows, without those that have no unit, are censored or filtered."""
        return self._view(self._rows.filter, *projections)

    def _view(self, where: Expression | None, *projections: Sql) -> exp.Select:
        """The only way to the rows."""
        policy, compile_ = self._policy, self.expressions.compile
        conditions = [] if where is None else [compile_(where)]
        if policy.unit is not None:
            conditions.append(compile_(policy.unit).is_(exp.Null()).not_())
        if censor := policy.rules.censor:
            latitude = compile_(find_column(policy.columns, censor.latitude))
            longitude = compile_(find_column(policy.columns, censor.longitude))
            conditions.append(outside(latitude, longitude, [censor.area]))
        rows = exp.select(*projections, copy=False).from_(self._session.rows(), copy=False)
        return rows.where(*conditions, copy=False)

    def finish(self, select: exp.Query) -> Statement:
        needs_units = bool(self._terms.caps) or self._rows.distinct is not None
        return Statement(select, self._parameters_in(select), needs_units)

    def distinct_rows(self, part: int, parts: int) -> Statement:
        """One part of DISTINCT_TABLE, which the other statements of a distinct scan read."""
        return self.finish(part_of_units(self._distinct(), part, parts))

    def units(self, part: int, parts: int) -> Statement:
        """One part of UNITS_TABLE: each unit, and its number of matching rows."""
        select = self._from_rows(exp.select("unit", self._count().as_("size")))
        return self.finish(part_of_units(select, part, parts).group_by("unit", copy=False))

    def unit_sizes(self) -> Statement:
        """Each number of matching rows that a unit has, and how many units have it."""
        units: Sql = exp.table_(UNITS_TABLE)
        if not self._session.is_frozen:
            units = self.units(0, 1).select.subquery(UNITS_TABLE, copy=False)
        select = exp.select("size", exp.Count(this=exp.Star())).from_(units, copy=False)
        select = select.group_by("size").having("size > 0")
        return Statement(select, self._parameters_in(select), needs_units=True)

    def sums(self, keys: Sequence[Expression], sums: Sequence[Sum]) -> Statement:
        """The keys, then the sums, for each combination of keys that occurs."""
        groups = [self._terms.value(key) for key in keys]
        return self.finish(self._grouped(groups, list(map(self._total, sums))))

    def sums_within(
        self, keys: Mapping[Expression, bool], groups: Sql, sums: Sequence[Sum]
    ) -> Statement:
        """As `sums`, but only for the keys in GROUPS_TABLE. `keys` says which may be missing."""
        found = self.sums(list(keys), sums).select.subquery("totals", copy=False)
        select = exp.select("totals.*").from_(found, copy=False)
        return self.finish(select.join(groups, on=self._in_group(keys), copy=False))

    def cell_sums(
        self, keys: Mapping[Expression, bool], groups: Sql, cell: Cell, weight: Sum
    ) -> Statement:
        """Each cell that occurs, and its weight. `keys` says which may be missing in a group."""
        index = self._terms.cell(cell, GROUPS_TABLE)
        in_group = self._in_group(keys)
        select = self._grouped([index], [self._total(weight)])
        return self.finish(self._beside_groups(select, groups, in_group))

    def term(self, term: Term | Clamped) -> Sql:
        return self._terms.term(term)

    def in_groups(
        self,
        select: exp.Select,
        keys: Mapping[Expression, bool],
        groups: Sql,
        where: Expression | None,
    ) -> exp.Select:
        """`select`, which uses `term`s, on the rows, each beside its group.

        It gains the column `counts`: 1 for a row that is in a group and meets `where`, else 0.
        """
        in_group, factors = self._in_group(keys), self._masks()
        if where is not None and self._session.masks_rows:
            factors.append(as_mask(self._terms.value(where)))
        elif where is not None:
            select = select.where(self._terms.value(where))
        if keys and self._session.masks_rows:
            factors.append(as_mask(exp.column("place", GROUPS_TABLE).is_(exp.Null()).not_()))
        select = select.select(product(*factors or [integer(1)]).as_("counts"))
        return self._beside_groups(self._from_rows(select), groups, in_group)

    def candidate_keys(self, keys: Sequence[Expression], fewest: int) -> Statement:
        """The keys, and how many units count towards them. Each unit counts towards one."""
        values: list[Sql] = [self._terms.value(key) for key in keys]
        units = self._count()
        if self._policy.unit is None:
            tally = self._grouped(values, [units])
        else:
            # A hash of the unit's own values picks among its keys, so that none is always passed
            # over. The keys break a tie, which must not be left to the order of other units' rows.
            draw = exp.func("HASH", exp.func("HASH", exp.column("unit"), *values))
            fields = {"draw": draw} | {value.name: value for value in values}
            if self._masked_by is not None:  # a masked row is picked only if all its unit's are
                fields = {"is_masked": exp.column(_MASK).eq(0)} | fields
                units = cast(
                    exp.Sum(this=as_mask(~exp.column("is_masked", "pick"))), ColumnType.INTEGER
                )
            candidate = exp.Struct(
                expressions=[
                    exp.PropertyEQ(this=exp.to_identifier(n), expression=v)
                    for n, v in fields.items()
                ]
            )
            picked = self._from_rows(exp.select(exp.Min(this=candidate).as_("pick"))).group_by(
                "unit"
            )
            picks = [exp.column(value.name, "pick") for value in values]
            tally = exp.select(*picks, units).from_(picked.subquery("picked")).group_by(*picks)
        return self.finish(tally.having(binary(exp.GTE, units.copy(), integer(fewest)), copy=False))

    def each_row(self, keys: Sequence[Expression], terms: Sequence[Term]) -> Statement:
        projections = [*map(self._terms.value, keys), *map(self._terms.term, terms)]
        select = self._from_rows(exp.select(*projections, copy=False))
        return self.finish(select.where(*(mask.eq(1) for mask in self._masks()), copy=False))

    def _masks(self) -> list[Sql]:
        return [] if self._masked_by is None else [exp.column(_MASK)]

    def _total(self, item: Sum) -> Sql:
        return self._terms.total(item, *self._masks())

    def _count(self) -> Sql:
        return self._total(Sum(1))

    def _beside_groups(self, select: exp.Select, groups: Sql, in_group: Sql) -> exp.Select:
        """A filter can rule groups out, so an inner join would drop the rows that masks keep."""
        is_outer = self._session.masks_rows and in_group != exp.true()
        return select.join(groups, on=in_group, join_type="left" if is_outer else None, copy=False)

    def _parameters_in(self, select: exp.Query) -> dict[str, Value]:
        """Not those of a distinct scan's keys, if they went into a stored table."""
        bound = self.expressions.parameters
        if self._rows.distinct is None:
            return bound
        return {place.name: bound[place.name] for place in select.find_all(exp.Placeholder)}

    def _in_group(self, keys: Mapping[Expression, bool]) -> Sql:
        same = [
            (exp.NullSafeEQ if may_be_missing else exp.EQ)(
                this=self._terms.value(key), expression=exp.column(f"key_{i}", GROUPS_TABLE)
            )
            for i, (key, may_be_missing) in enumerate(keys.items())
        ]
        return exp.and_(*same) if same else exp.true()

    def _grouped(self, groups: Sequence[Sql], totals: Sequence[Sql]) -> exp.Select:
        select = self._from_rows(exp.select(*groups, *totals, copy=False))
        positions = [integer(position + 1) for position in range(len(groups))]
        return select.group_by(*positions, copy=False) if groups else select

    def _matching(self) -> exp.Select:
        unit = self._policy.unit
        whose = integer(0) if unit is None else self.expressions.compile(unit)
        if self._masked_by is None:
            return self.view(whose.as_("unit"), *self._terms.projections)
        mask = as_mask(self.expressions.compile(self._masked_by)).as_(_MASK)
        return self._view(None, whose.as_("unit"), mask, *self._terms.projections)

    def _distinct(self) -> exp.Select:
        matching = self._matching().subquery("matching", copy=False)
        return exp.select(exp.Star()).distinct().from_(matching, copy=False)

    def _from_rows(self, select: exp.Select) -> exp.Select:
        is_frozen = self._session.is_frozen
        if self._rows.distinct is None:
            rows: Sql = self._matching().subquery("matching", copy=False)
        elif is_frozen:
            rows = exp.table_(DISTINCT_TABLE)
        else:
            rows = self._distinct().subquery(DISTINCT_TABLE, copy=False)
        weights = self._terms.weights()
        if not weights:
            return select.from_(rows, copy=False)
        if is_frozen:
            units = exp.select("unit", *weights).from_(UNITS_TABLE).subquery("weights")
            return select.from_(rows, copy=False).join(units, using=["unit"], copy=False)
        sized = exp.select(exp.Star(), "COUNT(*) OVER (PARTITION BY unit) AS size").from_(
            rows, copy=False
        )
        weighted = exp.select(exp.Star(), *weights).from_(
            sized.subquery("sized", copy=False), copy=False
        )
        return select.from_(weighted.subquery("weighted", copy=False), copy=False)


def part_of_units(select: exp.Select, part: int, parts: int) -> exp.Select:
    if parts == 1:
        return select
    # Hashed twice, so that a part's units still spread over the engine's own partitions.
    mixed = exp.func("HASH", exp.func("HASH", exp.column("unit")))
    return select.where(binary(exp.Mod, mixed, integer(parts)).eq(part), copy=False)
