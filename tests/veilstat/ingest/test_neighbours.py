"""Two files that differ by one person are read alike, or one of them stops its owner."""

import random

import duckdb
import pytest

from veilstat.core.errors import InvalidRequest
from veilstat.ingest.doubts import Witnesses

PEOPLE = 25
STYLES = [
    ["7", "30", "NA"],
    ["7.0", "30.0"],
    ["1.234", "5"],
    ["1,234", "1,500", "NA"],
    ["2.5", "1.234"],
    ["2,5", "1,234"],
    ["03.04.2021", "NA"],
    ["03/04/2021", "25/04/2021"],
    ["03.04.21", "25.04.21"],
    ["21-04-03", "2021-04-03"],
    ["2021-04-03", ""],
    ["true", "FALSE", "NA"],
    ["", "NA"],
    ["a", "NA"],
]
ODD = [
    *(cell for style in STYLES for cell in style),
    *["007", "1.234.567", "1,234,567", "1e3", "inf", "9" * 19, "1" * 17, "\uff17", "'-5"],
    *["01.13.2021", "13/01/2021", "99-01-02", "31.02.2021", "3 Apr 21", "2021-04-03 00:00"],
]


def neighbours(seed):
    chance = random.Random(seed)
    styles, separator = chance.choices(STYLES, k=2), chance.choice(",;")

    def line(person, choices):
        return separator.join([str(person), *(f'"{chance.choice(cells)}"' for cells in choices)])

    lines = [line(person, styles) for person in range(PEOPLE)]
    own = [chance.choice([style, chance.choices(ODD, k=2)]) for style in styles]
    at = chance.randrange(3, PEOPLE)
    larger = [*lines[:at], *(line(PEOPLE, own) for _ in range(chance.choice([1, 9]))), *lines[at:]]
    return ["\n".join([separator.join("uab"), *these]) for these in (lines, larger)]


def what_analysts_can_learn(read, text):
    """None if the owner is stopped."""
    try:
        result = read(text)
    except InvalidRequest:
        return None
    table = result.table
    with duckdb.connect(result.path, read_only=True) as connection:
        witnesses = Witnesses(connection, '"rows"', table.columns, table.columns[0])
        if witnesses.doubts(table.assumptions):
            return None
    return table.columns, [row for row in result.rows if row[0] != PEOPLE]


@pytest.mark.parametrize("seed", range(12))
def test_neighbours_that_both_pass_have_the_same_columns_and_values(read, seed):
    smaller, larger = (what_analysts_can_learn(read, text) for text in neighbours(seed))
    assert smaller is None or larger is None or smaller == larger
