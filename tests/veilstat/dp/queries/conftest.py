import numpy as np
import pyarrow as pa
import pytest


@pytest.fixture(scope="session")
def people_table():
    random, rows = np.random.default_rng(5), 6000

    def with_gaps(values, share=0.1):
        return pa.array(values, mask=random.random(rows) < share)

    days = random.integers(0, 730, rows).astype("timedelta64[D]")
    return pa.table(
        {
            "age": random.integers(17, 91, rows),
            "income": with_gaps(np.round(random.uniform(-100, 900, rows), 2)),
            "sex": random.choice(["Female", "Male"], rows),
            "Home Town": with_gaps(random.choice(["Aarhus", "Bergen", "O'Fallon", "Łódź"], rows)),
            "smoker": with_gaps(random.random(rows) < 0.3),
            "born": with_gaps(np.datetime64("1990-01-01") + days),
            "seen": np.datetime64("2024-01-01", "us")
            + random.integers(0, 86400 * 90, rows).astype("timedelta64[s]"),
            "note": ["private"] * rows,
        }
    )


@pytest.fixture
def people(curator, people_table):
    columns = {
        "age": {"bounds": [17, 90]},
        "income": {"bounds": [-100, 900]},
        "sex": {"values": ["Female", "Male"]},
        "note": {"hidden": True},
    }
    return curator.upload(people_table, policy={"columns": columns})
