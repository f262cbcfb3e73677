"""A made-up household survey with known structure, and a short way to synthesise any table."""

import numpy as np
import pandas as pd
import pyarrow as pa

from veilstat.sdc.synthesis.pipeline import synthesise
from veilstat.sdc.synthesis.schemas import ModelRequest

SOURCES = ["wages", "pension", "profit"]
HOUSEHOLDS = {"household": "home", "weight": "weight", "stratum": "region"}
TOTALS = [{"total": "income", "components": SOURCES}]


def survey(households=1_200, seed=0):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3, 4, 5], households, p=[0.3, 0.3, 0.2, 0.15, 0.05])
    home = np.repeat(np.arange(households), sizes)
    rows = len(home)
    position = np.arange(rows) - (np.cumsum(sizes) - sizes)[home]
    head_age = rng.integers(22, np.where(sizes > 2, 55, 90))[home]
    head_is_female = (rng.random(households) < 0.4)[home]
    age = np.select(
        [position == 0, position == 1],
        [head_age, head_age - rng.integers(0, 5, rows)],
        rng.integers(0, 18, rows),
    )
    female = np.where(position < 2, head_is_female ^ (position == 1), rng.random(rows) < 0.5)
    region = rng.choice(["north", "east", "south"], households, p=[0.5, 0.3, 0.2])
    adult = age >= 16
    status = np.where(age >= 65, "retired", np.where(rng.random(rows) < 0.7, "working", "other"))
    wages = (status == "working") * rng.lognormal(10, 0.6, rows).round(2)
    pension = (status == "retired") * rng.lognormal(9.5, 0.3, rows).round(2)
    profit = (rng.random(rows) < 0.15) * rng.normal(3_000, 3_000, rows).round(2)
    amounts = {"wages": wages, "pension": pension, "profit": profit}
    amounts["income"] = (wages + pension + profit).round(2)
    return pd.DataFrame(
        {
            "home": home + 5_000,
            "region": region[home],
            "size": sizes[home],
            "tenure": np.where(rng.random(households) < 0.2 + 0.12 * sizes, "own", "rent")[home],
            "role": np.array(["head", "partner", "child"])[position.clip(max=2)],
            "age": age,
            "sex": np.where(female, "female", "male"),
            "status": np.where(adult, status, None),
            **{name: np.where(adult, values + 0.0, np.nan) for name, values in amounts.items()},
            "weight": np.where(region == "south", 6.5, 2.25)[home],
        }
    )


def run(table, seed=0, **options):
    """The synthetic rows and the result."""
    if isinstance(table, pd.DataFrame):
        table = pa.Table.from_pandas(table, preserve_index=False)
    batches = []
    request = ModelRequest(**{"report": False} | options)
    made = synthesise(pa.table(table), request, batches.append, np.random.default_rng(seed))
    return pa.concat_tables(batches).to_pandas(), made.result


def condition(column, op, value=None, **more):
    return {"column": column, "op": op, "value": value} | more
