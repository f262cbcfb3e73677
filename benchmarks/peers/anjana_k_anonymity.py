"""Arguments: a CSV file, a folder of hierarchies, an output file, and the quasi-identifiers."""

import json
import sys
import time

import pandas as pd
from anjana.anonymity import k_anonymity

file, folder, output, *keys = sys.argv[1:]
table = pd.read_csv(file, dtype=str)
hierarchies = {
    key: dict(
        enumerate(
            levels.to_numpy() for _, levels in pd.read_csv(f"{folder}/{key}.csv", dtype=str).items()
        )
    )
    for key in keys
}
start = time.perf_counter()
released = k_anonymity(table, [], keys, 5, 5, hierarchies)
seconds = time.perf_counter() - start
released[keys].to_csv(output, index=False)
print(json.dumps({"seconds": seconds}))
