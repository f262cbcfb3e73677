from functools import reduce

import numpy as np
import pytest

from veilstat.dp.synthesis.estimation import MarginalView, Measurement, ModelSample, estimate
from veilstat.dp.synthesis.junction import JunctionTree


def spread(table, clique, sizes):
    return table.reshape([size if column in clique else 1 for column, size in enumerate(sizes)])


def marginal(joint, clique):
    return joint.sum(axis=tuple(set(range(joint.ndim)) - set(clique))).ravel()


@pytest.mark.parametrize("seed", range(15))
def test_inference_and_sampling_agree_with_the_whole_joint_table(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, 7).tolist()
    cliques = [tuple(sorted(rng.choice(7, rng.integers(1, 4), replace=False))) for _ in range(7)]
    potentials = [rng.normal(size=np.prod([sizes[c] for c in clique])) for clique in cliques]
    terms = (spread(p, clique, sizes) for p, clique in zip(potentials, cliques, strict=True))
    joint = np.exp(reduce(np.add, terms, np.zeros(sizes)))

    tree = JunctionTree(cliques, sizes)
    beliefs, log_partition = tree.infer(potentials)
    assert log_partition == pytest.approx(np.log(joint.sum()))
    joint /= joint.sum()
    for clique, found in zip(cliques, tree.marginals(beliefs), strict=True):
        assert np.allclose(found, marginal(joint, clique))
    cells = np.ravel_multi_index(tree.sample(beliefs, 20_000, rng), sizes)
    assert np.abs(np.bincount(cells, minlength=joint.size) / 20_000 - joint.ravel()).sum() < 0.08


def test_a_weighted_sample_of_one_model_stands_for_another():
    rng, cliques = np.random.default_rng(0), [(0,), (1,), (2,), (0, 1), (1, 2)]
    joints = 1e4 * rng.uniform(0.6, 1, (2, 3, 4, 5))
    first, second = (estimate(measured(j, cliques, 1, rng), j.sum(), None, 100) for j in joints)
    sample = ModelSample.draw(first, 50_000, rng).following(second, rng)
    assert sample.weights.std() > 0.05
    wanted = second.tree.marginals(second.beliefs)[-1]
    assert np.allclose(sample.counts((1, 2)).ravel() / 50_000, wanted, rtol=0.03)


def measured(joint, cliques, standard_deviation, rng):
    tables = [marginal(joint, clique) for clique in cliques]
    return [
        Measurement(
            MarginalView.whole(clique, [joint.shape[column] for column in clique]),
            rng.normal(table, standard_deviation),
            np.full(len(table), standard_deviation**2),
        )
        for clique, table in zip(cliques, tables, strict=True)
    ]


def test_precise_measurements_round_a_cycle_are_all_met():
    rng = np.random.default_rng(0)
    joint = 1e5 * rng.dirichlet(np.ones(24)).reshape(2, 3, 4)
    cliques = [(0,), (1,), (2,), (0, 1), (1, 2), (0, 2)]
    model = estimate(measured(joint, cliques, 0.5, rng), 1e5, None, 200)
    for clique, shares in zip(cliques, model.tree.marginals(model.beliefs), strict=True):
        assert np.allclose(1e5 * shares, marginal(joint, clique), atol=3)


def test_noise_is_not_mistaken_for_a_relation():
    rng = np.random.default_rng(0)
    joint = np.full((20, 20), 10.0)
    tables = measured(joint, [(0,), (1,)], 5, rng) + measured(joint, [(0, 1)], 30, rng)
    model = estimate(tables, 4_000, None, 200)
    error = np.abs(4_000 * model.tree.marginals(model.beliefs)[2] - 10).mean()
    assert error < np.abs(np.maximum(tables[2].counts, 0) - 10).mean() / 2
