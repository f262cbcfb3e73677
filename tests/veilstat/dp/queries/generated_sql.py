"""Seeded tables, and well-typed SQL about them that DuckDB runs too."""

import datetime
import math
import random
from decimal import Decimal

import pyarrow as pa

NAMES = ["Ann", "ann", "Zoë", "Łódź", "Straße", "İz", "ΟΔΟΣ", "日本", "😀", "O'Neil", "a\\b", "5%"]
REGIONS = ["north", "south", "east", "nowhere", None]
DAYS = ["2020-02-29", "2020-12-31", "2021-01-01", "2021-01-03", "2021-01-04", "2021-03-31"]
TIMES = ["2020-12-31 23:59:59.999999", "2021-01-01", "2021-01-03 12:30:00", "2021-04-01T00:00"]
PRICES = ["19.99", "0.1", "0.2", "0.3", "-0.07", "1.15", "4.35", "8.2", "0", "-2.5"]
COLUMNS = {
    "region": {"values": REGIONS},
    "n": {"bounds": [-5, 12]},
    "price": {"bounds": [-2.5, 19.99]},
    "rate": {"bounds": [0, 0.1]},
    "x": {"bounds": [-8, 8]},
}
PARTS = ["quarter", "month", "week", "day", "dow", "isodow", "hour", "minute"]
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]


def generated_table(seed, rows):
    """Values recur and meet the statements' constants. Nobody lives in 'nowhere'."""
    draw = random.Random(seed)

    def column(kind, usual, other=None):
        def cell():
            return other() if other and draw.random() < 0.5 else draw.choice(usual)

        return pa.array([None if draw.random() < 0.1 else cell() for _ in range(rows)], kind)

    def moment():
        start = datetime.datetime.fromisoformat("2020-11-01")
        return start + datetime.timedelta(minutes=draw.randrange(300_000))

    days = list(map(datetime.date.fromisoformat, DAYS))
    return pa.table(
        {
            "id": range(rows),
            "region": column(pa.string(), REGIONS[:3]),
            "name": column(pa.string(), NAMES),
            "n": column(pa.int64(), range(-5, 13)),
            "price": column(
                pa.decimal128(9, 2),
                list(map(Decimal, PRICES)),
                lambda: Decimal(draw.randrange(2000)) / 100,
            ),
            "rate": column(pa.decimal128(4, 3), [Decimal(i) / 200 for i in range(21)]),
            "x": column(pa.float64(), [math.nan, -0.0], lambda: draw.randrange(-64, 65) / 8),
            "flag": column(pa.bool_(), [True, False]),
            "born": column(pa.date32(), days, lambda: moment().date()),
            "seen": column(
                pa.timestamp("us"), list(map(datetime.datetime.fromisoformat, TIMES)), moment
            ),
        }
    )


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


class Generator:
    """Each method gives an expression of one kind, on at least one column.

    DuckDB's doubles show their binary rounding where Veilstat's numbers are decimals, so `x` holds
    eighths and meets no tenths. Its division by zero is infinite, so divisors are in NULLIF.
    """

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.pick = self._random.choice

    def integer(self, depth):
        return self._of(
            self.integer,
            depth,
            ["n"],
            lambda d: (
                f"({self.integer(d)} {self.pick('+-*')} {self.pick([self.integer(d), 2, -3])})"
            ),
            lambda d: f"ABS({self.integer(d)})",
            lambda d: f"(- {self.integer(d)})",
            constant=self.pick(["0", "7", "1 + 2"]),
        )

    def decimal(self, depth):
        def operand(d):
            return self.pick([self.decimal(d), self.integer(0), "100", self.pick(PRICES), ".06"])

        return self._of(
            self.decimal,
            depth,
            ["price", "rate"],
            *[lambda d: f"({self.decimal(d)} {self.pick('+-*')} {operand(d)})"] * 2,
            lambda d: f"({operand(d)} {self.pick('+-*')} {self.decimal(d)})",
            lambda d: f"{self.pick(['FLOOR', 'CEIL', 'ROUND', 'ABS'])}({self.decimal(d)} * 100)",
            lambda d: f"ROUND({self.decimal(d)}, {self.pick([-1, 0, 1, 2])})",
            constant=self.pick([*PRICES, "0.1 + 0.2"]),
        )

    def double(self, depth):
        return self._of(
            self.double,
            depth,
            ["x"],
            lambda d: f"({self.double(d)} {self.pick('+-*')} {self.pick(['x', 'n', '0.25'])})",
            lambda d: f"{self.pick(['FLOOR', 'CEIL', 'ROUND', 'ABS'])}({self.double(d)})",
            lambda d: f"({self.pick([self.double, self.integer])(d)} / {self.pick([2, -4])})",
            constant="0.5",
        )

    def bounded(self, depth):
        """A number whose bounds follow from those of the columns."""
        return self.pick([self.integer, self.decimal, self.decimal, self.double])(depth)

    def number(self, depth):
        if depth == 0 or self._random.random() < 0.7:
            return self.bounded(depth)
        top = self.bounded(depth - 1)
        quotient = f"{top} / {self.pick(['0.1', '3', f'NULLIF({self.bounded(depth - 1)}, 0)'])}"
        shapes = ["({})", "FLOOR({})", "({} * 0.1)", "({} + price * 100)"]
        return self.pick(
            [
                *(shape.format(quotient) for shape in shapes),
                f"FLOOR(CAST({top} AS DOUBLE) * 100)",
                self.date_part(depth - 1),
                f"YEAR({self.time(depth - 1)})",
            ]
        )

    def text(self, depth):
        return self._of(
            self.text,
            depth,
            ["name", "region"],
            *[lambda d: f"{self.pick(['LOWER', 'UPPER'])}({self.text(d)})"] * 2,
            constant=self._text_constant(),
        )

    def day(self, depth):
        periods = ["year", "quarter", "month", "week", "day"]
        return self._of(
            self.day,
            depth,
            ["born"],
            lambda d: f"CAST({self.moment(d)} AS DATE)",
            lambda d: f"CAST(DATE_TRUNC('{self.pick(periods)}', {self.time(d)}) AS DATE)",
            constant=f"DATE '{self.pick(DAYS)}'",
        )

    def moment(self, depth):
        return self._of(
            self.moment,
            depth,
            ["seen"],
            lambda d: f"DATE_TRUNC('{self.pick(['hour', 'minute'])}', {self.moment(d)})",
            constant=f"TIMESTAMP '{self.pick(TIMES)}'",
        )

    def time(self, depth):
        return self.pick([self.day, self.moment])(depth)

    def date_part(self, depth):
        return f"EXTRACT({self.pick(PARTS)} FROM {self.time(depth)})"

    def test(self, depth):
        if depth == 0:
            return self.pick(["flag", *(self._comparison(0) for _ in range(5))])
        return self._of(
            self.test,
            depth,
            [],
            *[self._comparison] * 4,
            *[lambda d: f"({self.test(d)} {self.pick(['AND', 'OR'])} {self.test(d)})"] * 3,
            lambda d: f"(NOT {self.test(d)})",
            lambda d: (
                f"({self.test(d)} IS {self.pick(['', 'NOT '])}{self.pick(['TRUE', 'FALSE'])})"
            ),
            constant=self.pick(["TRUE", "FALSE"]),
        )

    def any(self, depth):
        return self.pick([self.number, self.number, self.text, self.time, self.test])(depth)

    def public_key(self):
        bands = f"CASE WHEN {self.test(0)} THEN 'a' WHEN {self.test(0)} THEN 'b' END"
        return self.pick(["region", self.date_part(0), self.date_part(1), self.test(1), bands])

    def statement(self):
        """Only groups of a few rows or more are shown, as those are not withheld."""
        count = self.pick([0, 1, 1, 2])
        keys = [self.pick([self.public_key(), self.any(self.pick([0, 1]))]) for _ in range(count)]
        exact = [self._exact_aggregate() for _ in range(2)]
        outputs = [*keys, *exact, self._aggregate(), f"100 * {exact[0]} / COUNT(*)"]
        sql = "SELECT " + ", ".join(f"{item} AS o{i}" for i, item in enumerate(outputs, 1))
        sql += " FROM t" + self.pick(["", *[f" WHERE {self.test(self.pick([1, 2]))}"] * 3])
        places = range(1, count + 1)
        if keys:
            spelt = (self.pick([i, f"({i})", f"o{i}", keys[i - 1]]) for i in places)
            sql += " GROUP BY " + self.pick(["ALL", *[", ".join(map(str, spelt))] * 3])
        having = f"{self.pick([*exact, f'o{count + 1}'])} {self.pick(COMPARISONS[1:])} 9"
        sql += " HAVING COUNT(*) > 3" + self.pick(["", f" AND {having}", f" AND NOT {having}"])
        first = self.pick(
            [count + 1, f"({count + 2})", f"(o{count + 1})", f"{exact[1]} - COUNT(*)"]
        )
        ways = ["", " DESC", " NULLS FIRST", " DESC NULLS FIRST", " ASC NULLS LAST"]
        sql += " ORDER BY " + ", ".join(f"{item}{self.pick(ways)}" for item in [first, *places])
        return sql + self.pick(["", "", " LIMIT 2", *[" LIMIT 3 OFFSET 1"] * count])

    def _exact_aggregate(self):
        """A whole number, so that ties are ties on both sides."""
        where = self._aggregate_filter()
        return self.pick(
            [
                f"COUNT(*){where}",
                f"COUNT({self.any(1)}){where}",
                f"CASE WHEN COUNT(n){where} > 0 THEN SUM(n){where} END",
            ]
        )

    def _aggregate(self):
        """With too few values, SQL's is null, where a noisy one cannot tell."""
        function = self.pick(["SUM", "SUM", "AVG", "AVG", "VARIANCE", "STDDEV_POP"])
        value = self.bounded(self.pick([1, 2]) if function in ("SUM", "AVG") else 0)
        where = self._aggregate_filter()
        return f"CASE WHEN COUNT({value}){where} > 1 THEN {function}({value}){where} END"

    def _aggregate_filter(self):
        return self.pick(["", "", f" FILTER (WHERE {self.test(1)})"])

    def _text_constant(self):
        return self.pick(["{}", "{}", "LOWER({})", "UPPER({})"]).format(
            quoted(self.pick([*NAMES, *REGIONS[:4]]))
        )

    def _comparison(self, depth):
        make, constant = self.pick(
            [
                (self.number, lambda: self.pick([*PRICES, "3", "7", "1999", ".06 - 0.01"])),
                (self.decimal, lambda: self.pick([*PRICES, ".06 + 0.01", "0.1 * 3"])),
                (self.integer, lambda: self.pick(["-1", "2", "2 * 3"])),
                (self.date_part, lambda: self.pick(["1", "3", "12"])),
                (self.text, self._text_constant),
                (self.day, lambda: quoted(self.pick(DAYS))),
                (self.moment, lambda: quoted(self.pick(TIMES))),
            ]
        )
        left, maybe_not = make(depth), self.pick(["", "NOT "])
        forms = [
            *[f"{left} {self.pick(COMPARISONS)} {constant()}"] * 2,
            f"{constant()} {self.pick(COMPARISONS)} {left}",
            f"{left} {self.pick(COMPARISONS)} {make(depth)}",
            f"{left} {maybe_not}BETWEEN {constant()} AND {constant()}",
            f"{left} IS {maybe_not}NULL",
        ]
        if make != self.number:  # a whole number's list takes no fractions
            listed = ", ".join(constant() for _ in range(self.pick([1, 2, 7])))
            forms.append(f"{left} {maybe_not}IN ({listed})")
        if make == self.text:
            part = self.pick(["n", "th", "ß", "O'", "\\", "日", ""])
            pattern = self.pick(["{}%", "%{}", "%{}%"]).format(part)
            forms += [f"{left} {maybe_not}LIKE {quoted(pattern)}"] * 2
        return f"({self.pick(forms)})"

    def _of(self, same, depth, columns, *makers, constant):
        if depth == 0:
            return self.pick(columns)

        def choice(d):
            first, other = same(d), self.pick([same(d), constant])
            return self.pick(
                [
                    f"CASE WHEN {self.test(d)} THEN {first} ELSE {other} END",
                    f"CASE WHEN {self.test(0)} THEN {other} WHEN {self.test(d)} THEN {first} END",
                    f"CASE n WHEN 1 THEN {first} WHEN 2 THEN NULL ELSE {other} END",
                    f"IF({self.test(d)}, {first}, {other})",
                    f"COALESCE({first}, {other})",
                    f"NULLIF({first}, {other})",
                ]
            )

        return self.pick([*makers, choice])(depth - 1)
