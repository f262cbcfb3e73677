"""Statements on `warehouse`, drawn from the joins and subqueries that the rules allow."""

import random
from dataclasses import dataclass, field
from itertools import count

NUMBERS = {
    "accounts": ["tier", "credit"],
    "visits": ["day", "amount"],
    "items": ["qty", "price"],
    "logins": ["secs"],
}
KEYS = {"accounts": ["acct"], "visits": ["acct", "day"]}
CHILDREN = {"accounts": ["visits", "logins", "items"], "visits": ["items"]}
PARENTS = {"visits": ["accounts"], "logins": ["accounts"], "items": ["visits", "accounts"]}


@dataclass
class Rows:
    """A FROM clause, and what may be asked of it."""

    text: str
    acct: str
    """Its column, which no LEFT JOIN has made null."""
    numbers: list
    keys: list = field(default_factory=list)
    where: list = field(default_factory=list)

    def clauses(self):
        return f"FROM {self.text}" + f" WHERE {' AND '.join(self.where)}" * bool(self.where)


class Generator:
    def __init__(self, seed):
        self._random, self._aliases = random.Random(seed), (f"t{n}" for n in count())
        self.pick, self._ctes = self._random.choice, []

    def statement(self):
        rows = self.rows(2)
        keys = self._random.sample([*rows.keys, self.test(rows.numbers)], self.pick([0, 1, 1]))
        counted = self.pick([f"DISTINCT {rows.acct}", self.pick(rows.numbers)])
        totals = ["COUNT(*)", f"COUNT({counted})", f"SUM({self.pick(rows.numbers)})"]
        selected = ", ".join(f"{item} AS r{n}" for n, item in enumerate(keys + totals))
        ctes = f"WITH {', '.join(self._ctes)} " * bool(self._ctes)
        return f"{ctes}SELECT {selected} {rows.clauses()}{' GROUP BY 1' * len(keys)}"

    def chance(self, probability=0.5):
        return self._random.random() < probability

    def test(self, numbers):
        number = self.pick(numbers)
        other = self.pick([self.pick(numbers), "1", "2", "0.3"])
        compared = f"{number} {self.pick(['<', '<=', '>', '>=', '<>'])} {other}"
        return self.pick(
            [compared] * 4 + [f"{number} IS NULL", f"({compared} OR {number} IS NULL)"]
        )

    def rows(self, depth):
        if depth and self.chance(0.35):
            rows = self._derived(depth - 1)
        else:
            rows = self._joined(self.pick(list(NUMBERS)))
        if self.chance(0.4):
            rows.where.append(self.test(rows.numbers))
        if self.chance(0.3):
            self._join_totals(rows)
        if self.chance(0.5):
            rows.where.append(self._subquery(rows))
        return rows

    def _table(self, name):
        alias = next(self._aliases)
        keys = [
            f"{alias}.{key}" for key in {"accounts": ["tier"], "visits": ["kind"]}.get(name, [])
        ]
        return alias, Rows(f"{name} {alias}", f"{alias}.acct", _of(alias, NUMBERS[name]), keys)

    def _joined(self, name):
        alias, rows = self._table(name)
        goes_down = self.chance()
        while options := (CHILDREN if goes_down else PARENTS).get(name):
            if name == "visits" and self.chance():
                self._join_public(rows, alias)
            if self.chance(0.25):
                break
            other = self.pick(options)
            other_alias, more = self._table(other)
            equal = [f"{alias}.{k} = {other_alias}.{k}" for k in KEYS[name if goes_down else other]]
            self._join(rows, more, equal)
            name, alias = other, other_alias
        return rows

    def _join(self, rows, more, equal):
        rows.numbers += more.numbers
        rows.keys += more.keys
        on = " AND ".join(equal + [self.test(rows.numbers)] * self.chance(0.4))
        if self.chance(0.15):
            on = f"(({on}) OR ({' AND '.join(equal)} AND {self.test(rows.numbers)}))"
        if "LEFT" not in rows.text and self.chance(0.2):
            rows.text += f" CROSS JOIN {more.text}"
            rows.where.append(on)
        else:
            rows.text += f" {self.pick(['JOIN', 'LEFT JOIN'])} {more.text} ON {on}"

    def _join_public(self, rows, visit):
        shop, city = next(self._aliases), next(self._aliases)
        shops = Rows(f"shops {shop}", "", [f"{shop}.size"], [f"{shop}.size"])
        self._join(rows, shops, [f"{shop}.shop = {visit}.shop"])
        if self.chance():
            cities = Rows(f"cities {city}", "", [], [f"{city}.name"])
            self._join(rows, cities, [f"{shop}.city = {city}.city"])

    def _aggregate(self, rows):
        number = self.pick(rows.numbers)
        function = self.pick(["COUNT(", "COUNT(DISTINCT ", "SUM(", "MIN(", "MAX("])
        return self.pick(["COUNT(*)", f"{function}{number})", f"{function}{number})"])

    def _named(self, select):
        alias = next(self._aliases)
        text = f"({select}) {alias}"
        if self.chance():
            self._ctes.append(f"{alias} AS ({select})")
            text = alias
        return Rows(text, f"{alias}.acct", _of(alias, "xy"))

    def _grouped(self, inner):
        having = f" HAVING {self._aggregate(inner)} > 1" * self.chance(0.3)
        values = f"{self._aggregate(inner)} AS x, {self._aggregate(inner)} AS y"
        return f"SELECT {inner.acct} AS acct, {values} {inner.clauses()} GROUP BY 1{having}"

    def _plain(self, inner, distinct=""):
        x, y = self.pick(inner.numbers), self.pick([*inner.numbers, "1"])
        return f"SELECT {distinct}{inner.acct} AS acct, {x} AS x, {y} AS y {inner.clauses()}"

    def _derived(self, depth):
        inner = self.rows(depth)
        match self.pick(["grouped", "plain", "distinct", "union"]):
            case "grouped":
                return self._named(self._grouped(inner))
            case "union":
                return self._named(f"{self._plain(inner)} UNION ALL {self._plain(self.rows(0))}")
            case kind:
                return self._named(self._plain(inner, "DISTINCT " * (kind == "distinct")))

    def _join_totals(self, rows):
        totals = self._named(self._grouped(self._table(self.pick(list(NUMBERS)))[1]))
        self._join(rows, totals, [f"{totals.acct} = {rows.acct}"])

    def _subquery(self, outer):
        _, inner = self._table(self.pick(list(NUMBERS)))
        inner.where += [self.test(inner.numbers)] * self.chance()
        negation, number = self.pick(["", "NOT "]), self.pick(outer.numbers)
        if self.chance(0.2):
            return f"{outer.acct} {negation}IN (SELECT {inner.acct} {inner.clauses()})"
        inner.where.append(f"{inner.acct} = {outer.acct}")
        if self.chance(0.4):
            return f"{number} <= (SELECT {self._aggregate(inner)} {inner.clauses()})"
        if self.chance():
            inner.where.append(
                f"{self.pick(inner.numbers)} {self.pick(['<>', '<', '>='])} {number}"
            )
        return f"{negation}EXISTS (SELECT * {inner.clauses()})"


def _of(alias, names):
    return [f"{alias}.{name}" for name in names]
