"""The properties of `test_generated_joins` on many more statements. It takes some minutes."""

import pytest

from tests.veilstat.dp.joins.generated_joins import Generator
from tests.veilstat.dp.joins.proofs import check_against_duckdb, check_one_more_unit, with_newcomer


@pytest.fixture(scope="module")
def neighbours(local_settings):
    return [with_newcomer(local_settings, seed) for seed in range(5)]


@pytest.mark.parametrize("seed", range(1000, 1500))
def test_a_generated_join(warehouse, neighbours, plain, seed):
    sql, unit = Generator(seed).statement(), ("acct", "owner")[seed % 2]
    check_against_duckdb(warehouse, plain, sql, unit)
    cap = (None, 1, 3)[seed % 3]
    check_one_more_unit(warehouse, neighbours[seed % 5], sql, unit, max_rows_per_unit=cap)
