import numpy as np
import pyarrow as pa
import pytest

from tests.veilstat.sdc.synthesis.people import run, survey
from veilstat.sdc.synthesis.disclosure import Audit
from veilstat.sdc.synthesis.schemas import ModelRequest
from veilstat.sdc.synthesis.survey import arrange, encode


def sample(people, request):
    return arrange(pa.Table.from_pandas(people), request)


def audit(real, synthetic, holdout=None, **options):
    request, rng = ModelRequest(**options), np.random.default_rng(0)
    training = encode(*sample(real, request), request, rng)
    held = None if holdout is None else sample(holdout, request)[0]
    return Audit(training, sample(synthetic, request)[0], held, rng).disclosure


OPTIONS = {"household": "home", "stratum": "region"}


def test_the_real_rows_themselves_are_found_out():
    found = audit(survey(), survey(), **OPTIONS)
    assert found.copied_records.excess > 0.5
    assert found.copied_households.synthetic == 1
    assert found.copied_households.excess > 0.5
    assert found.nearest_record.synthetic.median == 0
    assert found.nearest_record.closer > 0.7


def test_near_copies_are_found_by_distance_alone():
    real = survey().dropna().query("income > 0")[["age", "region", "size", "income", "profit"]]
    found = audit(real, real.assign(income=real.income + 0.01))
    assert found.copied_records.synthetic == 0
    assert found.nearest_record.closer > 0.8


@pytest.mark.parametrize("holdout", [None, survey(seed=2)], ids=["in turn", "apart"])
def test_strangers_from_the_same_population_show_no_excess(holdout):
    found = audit(survey(), survey(seed=1), holdout, **OPTIONS)
    assert found.copied_records.holdout > 0.04
    assert abs(found.copied_records.excess) < 0.025
    assert found.copied_households.holdout > 0.15
    assert abs(found.copied_households.excess) < 0.06
    assert found.nearest_record.closer == pytest.approx(0.5, abs=0.07)


def test_a_number_in_text_is_a_copy_however_it_is_spelt():
    real = survey().assign(pay=lambda rows: [f"{1000 + 7 * (i // 2)}.0" for i in rows.index])
    real = real[["pay", "age", "sex"]]
    assert audit(real, real.assign(pay=real.pay.str[:-2])).copied_records.synthetic > 0.9


def test_a_holdout_does_not_shrink_the_population():
    real = survey(300)
    people, result = run(real, columns=["age", "sex"], holdout=0.3, report=True)
    assert len(people) == len(real)
    assert result.utility.original_rows == round(0.7 * len(real))
