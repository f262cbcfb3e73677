"""The propensity test: can a classifier tell released records from original ones?"""

from collections.abc import Sequence

import numpy as np
import xgboost
from sklearn.metrics import roc_auc_score

from veilstat.core.arrays import Floats, Integers
from veilstat.sdc.utility.schemas import Discrimination
from veilstat.sdc.utility.variables import MOST_CATEGORIES, NEW, ComparedVariable, Level

FEWEST_RECORDS = 50

_MOST_RECORDS = 10_000
_ROUNDS = 40
_PARAMETERS = {
    "objective": "binary:logistic",
    "base_score": 0.5,
    "max_depth": 5,
    "learning_rate": 0.2,
    "min_child_weight": 5,
    # A release often keeps every column's own distribution, so no first split gains anything.
    # Sampled rows and no minimum gain let the trees reach the relations below such a split.
    "subsample": 0.6,
    "reg_lambda": 50,  # or the propensities of equal tables would scatter
    "max_bin": 128,
    "max_cat_to_onehot": 1,
    "nthread": 1,
}


def discriminate(
    variables: Sequence[ComparedVariable],
    released_points: Sequence[Floats],
    original_weights: Floats,
    released_weights: Floats,
) -> Discrimination | None:
    """Trains on half of a sample of each table, and is judged on the other half."""
    random = np.random.default_rng(0)
    before, after = _sample(original_weights, random), _sample(released_weights, random)
    if min(len(before), len(after)) < FEWEST_RECORDS:
        return None
    columns = [
        np.append(variable.row_points[before], points[after])
        for variable, points in zip(variables, released_points, strict=True)
    ]
    is_released = np.repeat([False, True], [len(before), len(after)])
    sides = (original_weights[before], released_weights[after])
    weights = np.concatenate([side / side.sum() for side in sides]) * 2 * min(map(len, sides))
    held_out = _held_out(variables, columns, random)

    features = np.column_stack([_feature(*pair) for pair in zip(variables, columns, strict=True)])
    training = xgboost.DMatrix(
        features[~held_out],
        is_released[~held_out],
        weight=weights[~held_out],
        feature_types=["c" if v.level is Level.CATEGORY else "q" for v in variables],
        enable_categorical=True,
        nthread=1,
    )
    trees = xgboost.train(_PARAMETERS, training, _ROUNDS)
    propensity = trees.inplace_predict(features[held_out])
    auc = roc_auc_score(is_released[held_out], propensity, sample_weight=weights[held_out])

    scores = trees.get_score(importance_type="total_gain")
    gains = np.array([scores.get(f"f{column}", 0.0) for column in range(len(variables))])
    return Discrimination(
        auc=max(0.5, float(auc)),
        pmse=float(np.average(np.square(propensity - 0.5), weights=weights[held_out])),
        telling_columns={
            variables[column].name: float(gains[column] / gains.sum())
            for column in np.argsort(-gains)[:5]
            if gains[column] > 0 and auc > 0.55
        },
    )


def _sample(weights: Floats, random: np.random.Generator) -> Integers:
    rows = np.flatnonzero(weights)
    return random.choice(rows, min(len(rows), _MOST_RECORDS), replace=False)


def _feature(variable: ComparedVariable, points: Floats) -> Floats:
    if variable.level is Level.CATEGORY:
        return np.where(points == NEW, MOST_CATEGORIES + 1, points.clip(max=MOST_CATEGORIES))
    # Ranks, since single precision would blur times and long numbers.
    _, ranks = np.unique(points, return_inverse=True)
    return np.where(np.isnan(points), np.nan, ranks)


def _held_out(
    variables: Sequence[ComparedVariable], columns: Sequence[Floats], random: np.random.Generator
) -> np.ndarray:
    """A record and its released twin stay together: apart, each would teach the wrong answer."""
    digest = np.zeros(len(columns[0]), dtype=np.int64)
    for variable, points in zip(variables, columns, strict=True):
        categories = variable.categories()
        digest += random.integers(2**62, size=len(categories))[categories.of(points).codes]
    _, group, sizes = np.unique(digest, return_inverse=True, return_counts=True)
    together = random.integers(2, size=len(sizes))[group]
    return np.where(sizes[group] <= 2, together, random.integers(2, size=len(group))).astype(bool)
