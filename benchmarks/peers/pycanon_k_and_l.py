"""Arguments: a CSV file, its sensitive column and its quasi-identifiers."""

import json
import sys
import time

import pandas as pd
from pycanon import anonymity

file, sensitive, *keys = sys.argv[1:]
table = pd.read_csv(file)
start = time.perf_counter()
k, diversity = anonymity.k_anonymity(table, keys), anonymity.l_diversity(table, keys, [sensitive])
print(json.dumps({"seconds": time.perf_counter() - start, "k": int(k), "l": int(diversity)}))
