"""Orders and hierarchies that a private request states, and that nothing else is taken for free."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import relations as tables
from tests.veilstat.sdc.synthesis.people import condition

STAYS = tables.patients(8_000)[["discharged", "ward", "admitted"]]
ORDER = {"orders": [["admitted", "discharged"]]}
RULE = {"rules": [{"then": [condition("discharged", ">=", other="admitted")]}]}
PLACES = ["delivery_zone", "district", "region"]
SALES = tables.sales(8_000)
ZONES = [PLACES, *SALES[PLACES].drop_duplicates().to_numpy().tolist()]


def nights(people):
    length = pd.to_datetime(people.discharged) - pd.to_datetime(people.admitted)
    return length / pd.Timedelta(days=1)


@pytest.mark.parametrize(("stated", "kind"), [(ORDER, object), (RULE, "datetime64[s]")])
def test_stays_are_in_order_and_have_their_real_lengths(synthesise, stated, kind):
    real = STAYS.astype({"admitted": kind, "discharged": kind})
    made, result = synthesise(real, stated, epsilon=8)
    assert list(made) == list(real) == [domain.column for domain in result.domains]
    assert len(made) == pytest.approx(len(real), rel=0.05)
    assert (nights(made).dropna() % 1 == 0).all()
    assert nights(made).min() == 0
    means = [nights(table).groupby(table.ward).mean() for table in (made, real)]
    assert np.abs(means[0] - means[1]).max() < 2
    assert made.discharged.isna().mean() == pytest.approx(0.03, abs=0.02)


def test_an_order_that_is_not_stated_is_not_taken_from_the_rows(synthesise):
    made, _ = synthesise(STAYS)
    assert (nights(made) < 0).mean() > 0.1


def test_a_later_value_is_kept_where_the_earlier_one_is_empty(synthesise):
    start = np.where(np.arange(8_000) % 2, np.arange(8_000) % 7, np.nan)
    real = {"start": start, "end": np.nan_to_num(start, nan=20).astype(int) + 1}
    made, _ = synthesise(real, {"orders": [["start", "end"]]}, epsilon=4)
    assert len(made) == pytest.approx(8_000, rel=0.03)
    assert (made.end[made.start.isna()] == 21).mean() > 0.9
    assert (made.end - made.start == 1).mean() == pytest.approx(0.5, abs=0.05)


def test_a_chain_holds_within_the_bounds_though_real_rows_break_it(synthesise):
    real = SALES[["gross", "quantity", "net"]].copy()
    real.loc[:399, "net"] = np.tile([np.nan, -1e308, np.inf, 0], 100)
    request = {"orders": [["quantity", "net", "gross"]], "report": True}
    made, _ = synthesise(real, request, epsilon=4, columns={"gross": {"bounds": [0, 900]}})
    assert not made.eval("quantity > net or net > gross or quantity > gross or gross > 900").any()
    assert made.gross.dropna().equals(made.gross.dropna().round(2))
    assert made.gross.median() == pytest.approx(real.gross.median(), rel=0.4)


def test_codes_go_with_their_parents_whose_shares_and_relations_survive(synthesise):
    real = SALES[PLACES].assign(coastal=SALES.region < "R3")
    made, result = synthesise(real, {"hierarchies": {"delivery_zone": ZONES}}, epsilon=2)
    assert made.merge(real[PLACES].drop_duplicates()).shape == made.shape
    assert made.delivery_zone.nunique() > 300
    shares = [table.district.value_counts(normalize=True) for table in (made, real)]
    assert shares[0].sub(shares[1], fill_value=0).abs().sum() / 2 < 0.1
    assert (made.coastal == (made.region < "R3")).mean() > 0.95
    assert [domain.levels for domain in result.domains[2:]] == [7, 2]


def test_a_value_that_a_hierarchy_lacks_is_never_output(synthesise):
    real = {"job": ["nurse", "porter", "spy"] * 1_000}
    made, result = synthesise(real, {"hierarchies": {"job": [["nurse", "A"], ["porter", "B"]]}})
    assert set(made.job.dropna()) == {"nurse", "porter"}
    assert result.domains[0].lost_share == pytest.approx(1 / 3, abs=0.08)
