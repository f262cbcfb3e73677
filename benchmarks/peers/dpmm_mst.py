"""dpmm's MST at (1, 1e-9) on a binned CSV file. Arguments: the input, the output, iterations."""

import json
import sys
import time

import pandas as pd
from dpmm.models.mst import MSTGM

source, target, iterations = sys.argv[1:]
codes = pd.read_csv(source)
start = time.perf_counter()
model = MSTGM(epsilon=1, delta=1e-9, n_iters=int(iterations), n_jobs=1)
model.set_domain((codes.max() + 1).to_dict())
model.fit(codes)
synthetic = model.generate(n_records=len(codes))
elapsed = time.perf_counter() - start
synthetic.to_csv(target, index=False)
print(json.dumps({"seconds": elapsed}))
