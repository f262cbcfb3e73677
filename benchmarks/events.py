"""The Events workload: users with very unequal numbers of rows, 100 keys and a skewed value."""

import numpy as np
import pyarrow as pa

KEYS, HIGH = 100, 200


def events(rows, *, skew=1.2, seed=0):
    random, users = np.random.default_rng(seed), rows // 10
    activity = random.lognormal(0, skew, users)
    sizes = 1 + random.multinomial(rows - users, activity / activity.sum())
    user = random.permutation(np.repeat(np.arange(users), sizes))
    own_key = random.integers(0, KEYS, users)[user]
    key = np.where(random.random(rows) < 0.7, own_key, random.integers(0, KEYS, rows))
    value = np.minimum(random.lognormal(3.3 + key / 200, 0.6), HIGH)
    return pa.table({"uid": user, "k": key, "v": value})
