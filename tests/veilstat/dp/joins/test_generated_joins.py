"""Generated joins give DuckDB's results before the noise, and keep units apart."""

import pytest
from sqlglot import exp

from tests.veilstat.dp.joins.generated_joins import Generator
from tests.veilstat.dp.joins.proofs import check_against_duckdb, check_one_more_unit, with_newcomer
from veilstat.engines import links
from veilstat.privacy.plan.joins import joiner

UNITS = ("acct", "owner")  # an owner has several accounts


@pytest.fixture(scope="module")
def neighbour(local_settings):
    return with_newcomer(local_settings, 1)


@pytest.mark.parametrize("seed", range(24))
def test_a_generated_join_has_duckdbs_result(warehouse, plain, seed):
    check_against_duckdb(warehouse, plain, Generator(seed).statement(), UNITS[seed % 2])


def test_one_more_unit_moves_no_other_row_and_no_vector_too_far(warehouse, neighbour):
    moved = [
        check_one_more_unit(
            warehouse,
            neighbour,
            Generator(seed).statement(),
            UNITS[seed % 2],
            max_rows_per_unit=[None, 2, 2][seed % 3],
        )
        for seed in range(100, 108)
    ]
    assert sum(moved) >= 3


def test_nor_does_it_through_a_noisy_constant(warehouse, neighbour):
    sql = "SELECT COUNT(*) FROM visits WHERE amount > (SELECT SUM(qty) / 99 FROM items)"
    assert check_one_more_unit(warehouse, neighbour, sql, "acct")


def test_the_property_catches_a_join_along_a_second_path(warehouse, neighbour, monkeypatch):
    monkeypatch.setattr(joiner, "mixes_people", lambda *_: None)
    equals = exp.Column.eq
    monkeypatch.setattr(
        exp.Column,
        "eq",
        lambda own, other: exp.true() if own.name == links.UNIT else equals(own, other),
    )
    sql = "SELECT SUM(a.credit) FROM visits v JOIN accounts a ON v.helper = a.acct"
    with pytest.raises(AssertionError, match="helper"):
        check_one_more_unit(warehouse, neighbour, sql, "acct")
