from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from tests.veilstat.sdc.risk.scoring import assessment_of, result_of, school_survey
from veilstat.core.coding import Coded, code_columns, combine
from veilstat.core.errors import InvalidRequest
from veilstat.sdc.risk.population import copula, pitman_yor
from veilstat.sdc.risk.population.sample import Dependency, KeyFrequencies, find_determined
from veilstat.sdc.risk.summary import summarise

POPULATION, SAMPLE = 30_000, 1_500
PUPIL = ["sex", "birth_month", "birth_year", "race"]


def sizes_in(table):
    classes = combine(code_columns(table, table.column_names))
    return classes.counts()[classes.codes]


def as_sample(table):
    keys = code_columns(table, table.column_names)
    classes = combine(keys)
    rows = classes.representatives()
    return KeyFrequencies([key.take(rows) for key in keys], [False] * len(keys), classes.counts())


@pytest.fixture(scope="module")
def population():
    """Each column leans on the one before it, which none of the models assumes."""
    rng = np.random.default_rng(3)
    columns, previous = {}, np.zeros(POPULATION, dtype=int)
    for name, size in zip("abcdef", (6, 30, 8, 12, 5, 15), strict=True):
        shares = rng.dirichlet(np.full(size, 0.5), size=previous.max() + 1).cumsum(axis=1)
        previous = (rng.random((POPULATION, 1)) > shares[previous]).sum(axis=1)
        columns[name] = previous.astype(str)
    return pa.table(columns)


@pytest.fixture(scope="module")
def assessment(population):
    supplied = population.slice(SAMPLE - 1, 501).to_pylist()
    supplied.append(dict.fromkeys(population.column_names, "never seen"))
    return assessment_of(
        population[:SAMPLE], population_size=POPULATION, records=supplied, max_msu_size=1
    )


def test_the_estimate_is_near_the_truth_and_far_from_the_samples_uniqueness(population, assessment):
    truth, result = np.mean(sizes_in(population) == 1), summarise(assessment)
    found = result.population_uniqueness
    assert found.low < truth < found.high < result.sample_uniqueness - 0.3
    assert found.estimate == pytest.approx(truth, abs=0.07)
    assert found.correct_match == pytest.approx(np.mean(1 / sizes_in(population)), abs=0.07)


def test_records_probabilities_average_to_the_estimate(assessment):
    probabilities, classes = assessment.population.probabilities, assessment.classes.of_row.codes
    estimate = assessment.population.summary.estimate
    assert probabilities.unique[classes].mean() == pytest.approx(estimate, abs=1e-3)
    assert (probabilities.unique <= probabilities.correct_match).all()
    assert (probabilities.correct_match[classes] <= 1 / assessment.classes.fk).all()


def test_supplied_records_are_told_apart(population, assessment):
    member, *strangers, novel = summarise(assessment).population_uniqueness.records
    own_class = assessment.classes.of_row.codes[-1]
    assert member.sample_matches == assessment.sizes[own_class]
    assert member.p_correct_match == assessment.population.probabilities.correct_match[own_class]
    assert novel.p_unique > 0.99
    unique = sizes_in(population)[SAMPLE : SAMPLE + 500] == 1
    for field, least_auc in ("p_unique", 0.8), ("copula_p_unique", 0.7):
        scores = np.array([getattr(record, field) for record in strangers])
        assert np.mean(scores[unique, None] > scores[~unique]) > least_auc


def test_a_supplied_value_is_read_by_its_columns_type():
    table, options = {"age": [30, 30, None]}, {"population_size": 3}
    records = [{"age": 30}, {"age": "30"}, {"age": 30.0}, {"age": None}, {"age": 31}]
    found = result_of(table, records=records, **options).population_uniqueness.records
    assert [record.sample_matches for record in found] == [2, 2, 2, 1, 0]
    with pytest.raises(InvalidRequest, match="does not fit that column's type"):
        result_of(table, records=[{"age": "thirty"}], **options)
    with pytest.raises(InvalidRequest, match="does not fit that column's type"):
        result_of({"born": [date(1990, 1, 1)]}, records=[{"born": 1990}], **options)


def test_a_census_is_as_unique_as_it_looks(population):
    result = result_of(population[:SAMPLE], population_size=SAMPLE)
    found = result.population_uniqueness
    assert found.low == found.estimate == found.high == result.sample_uniqueness


def test_a_key_that_never_repeats_stays_unique():
    table = {"serial": np.arange(1000), "sex": np.arange(1000) % 2}
    assert result_of(table, population_size=10**7).population_uniqueness.estimate > 0.9


@pytest.mark.parametrize("seed", range(12))
def test_no_estimate_exceeds_the_samples_uniqueness(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, 80)
    table = {name: pa.array(rng.zipf(1.5, rows), mask=rng.random(rows) < 0.1) for name in "abc"}
    table |= {"weight": rng.lognormal(0, 2, rows), "group": rng.integers(9, size=rows)}
    options = [{"weight": "weight"}, {"cluster": "group"}, {"privacy_unit": "group"}][seed % 3]
    options |= {"missing": ["category", "wildcard"][seed % 2], "max_msu_size": 1}
    result = result_of(table, list("abc"), population_size=rows * 2**seed, **options)
    assert max(dict(result.population_uniqueness.models).values()) <= result.sample_uniqueness
    for subset in result.worst_subsets:
        found = subset.population_uniqueness
        assert 0 <= found.low <= found.estimate <= found.high <= 1
        assert found.estimate <= subset.sample_uniqueness


def test_determined_columns_are_reported_and_do_not_move_the_estimate():
    table, options = school_survey(1500, 60, 40, 9), {"population_size": 30_000, "max_msu_size": 1}
    plain, padded = (
        result_of(table, [*places, *PUPIL], **options).population_uniqueness
        for places in (["class"], ["state", "school", "class"])
    )
    assert (padded.estimate, padded.models) == (plain.estimate, plain.models)
    assert [found.column for found in padded.determined_columns] == ["state", "school"]


def test_a_key_pasted_from_two_others_yields_to_them():
    first, second = np.random.default_rng(0).integers(4, size=(2, 200))
    sample = as_sample(pa.table({"both": 4 * first + second, "first": first, "second": second}))
    assert find_determined(sample.keys, sample.counts) == [Dependency(0, (1, 2))]


def test_a_key_with_few_repeats_is_not_taken_to_determine_others():
    sample = as_sample(pa.table({"pay": [0, *range(99)], "sex": [0, 0, *[0, 1] * 49]}))
    assert find_determined(sample.keys, sample.counts) == []


def test_whoever_is_unique_in_a_cluster_that_the_keys_reveal_is_unique_everywhere():
    table = school_survey(1500, 60, 40, 9)
    result = result_of(
        table, ["class", *PUPIL], population_size=400_000, cluster="class", max_msu_size=1
    )
    assert result.population_uniqueness.keys_fix_cluster
    assert result.population_uniqueness.estimate == result.sample_uniqueness > 0.8


def test_doubles_within_a_cluster_do_not_make_others_look_common(population):
    """Half of the households hold twins, so a household's first member is what varies."""
    homes = np.repeat(np.arange(600), np.arange(600) % 2 + 1)
    table = population.take(homes).append_column("home", pa.array(homes))
    truth = np.sum(sizes_in(population)[::2] == 1) / (1.5 * POPULATION)
    options = {"population_size": 45_000, "max_msu_size": 1}
    errors = [
        result_of(table, list("abcdef"), cluster=cluster, **options).population_uniqueness.estimate
        - truth
        for cluster in ("home", None)
    ]
    assert abs(errors[0]) < 0.03 < -errors[1]


def test_box_masses_equal_scipys_integral():
    matrix = np.array([[1, 0.7, 0.2], [0.7, 1, 0.4], [0.2, 0.4, 1]])
    starts, sides = np.array([0, 0.2, 0.6]), np.array([0.3, 0.1, 0.4])
    low, high = stats.norm.ppf([starts, starts + sides])
    expected = stats.multivariate_normal(cov=matrix, seed=0).cdf(high, lower_limit=low)
    boxes = starts[:, None, None], sides[:, None, None]
    mass = copula._box_mass(np.linalg.cholesky(matrix), *boxes, np.random.default_rng(0))
    assert mass == pytest.approx([expected], rel=0.05)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_the_copula_recovers_a_population_that_it_describes(correlation):
    rng = np.random.default_rng(5)
    shared, own = rng.standard_normal((20_000, 1)), rng.standard_normal((20_000, 3))
    latent = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    table = pa.table(list((30 * stats.norm.cdf(latent)).astype(int).T), names=list("abc"))
    model = copula.Copula.fit(as_sample(table[:4000]))
    assert model.correlation[0, 1] == pytest.approx(correlation, abs=0.2)
    assert model.unique_share(20_000) == pytest.approx(np.mean(sizes_in(table) == 1), abs=0.03)


def test_pitman_yor_recovers_a_population_that_it_describes():
    rng = np.random.default_rng(7)
    discount, strength, seats, opened = 0.6, 200, [], 0
    followers = []  # everybody who joined a class, by that class
    for person in range(20_000):
        draw = rng.random() * (strength + person)
        if draw < strength + discount * opened:
            seats.append(opened)
            opened += 1
        else:
            by_size = draw >= strength + opened
            seats.append(
                followers[rng.integers(len(followers))] if by_size else rng.integers(opened)
            )
            followers.append(seats[-1])
    whole = Coded(np.array(seats), opened).counts()
    early = np.bincount(seats[:3000])
    kept = np.mean(whole[: len(early)][early == 1] == 1)
    assert pitman_yor.stays_unique(early, 20_000) == pytest.approx(kept, abs=0.06)
