"""Times pure-ldp's RAPPOR decoder on a million Zipf reports. Takes f and the number of values."""

import json
import sys
import time
import warnings

import numpy as np
from pure_ldp.frequency_oracles import RAPPORServer

warnings.simplefilter("ignore")
f, size, reports, bits, cohorts = float(sys.argv[1]), int(sys.argv[2]), 10**6, 128, 16
shares = np.arange(1, size + 1) ** -1.1
shares /= shares.sum()
random = np.random.default_rng(0)

# Its client never clears a true bit, so the tallies are drawn here, with its own hash functions.
server = RAPPORServer(f, bits, 2, size, num_of_cohorts=cohorts)
server.n = reports
for cohort, hashes in enumerate(server.get_hash_funcs()):
    true, devices = np.zeros(bits, int), reports // cohorts
    for value, holders in enumerate(random.multinomial(devices, shares)):
        true[list({position(str(value)) for position in hashes})] += holders
    server.cohort_count[cohort] = devices
    server.bloom_filters[cohort] += random.binomial(true, 1 - f / 2)
    server.bloom_filters[cohort] += random.binomial(devices - true, f / 2)

start = time.perf_counter()
counts = np.array([server.estimate(value + 1, suppress_warnings=True) for value in range(size)])
seconds = time.perf_counter() - start
print(json.dumps({"seconds": seconds, "l1": float(np.abs(counts / reports - shares).sum())}))
