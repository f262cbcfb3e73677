import csv
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest

from veilstat.api.tables import MemoryTable
from veilstat.core.output import Output
from veilstat.sdc.anonymize.recipe import Recipe
from veilstat.sdc.anonymize.release import release
from veilstat.sdc.anonymize.roles import read_source

KEYS = {"default": bytes(range(32)), "other": bytes(range(1, 33))}


class Run:
    """A recipe's result, and its files read as plain text."""

    def __init__(self, folder, table, unit, recipe, description):
        self.folder = folder
        source = read_source(
            MemoryTable(table, "people", description), Recipe(**recipe), unit, KEYS
        )
        self.release = release(source, Recipe(**recipe), Output(folder, lambda *_: None))
        self.result = self.release.result

    def file(self, name="data.csv"):
        with (self.folder / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    @property
    def rows(self):
        return self.file()

    def column(self, name, by="id"):
        """In the original order, given that the recipe keeps `id`."""
        return [row[name] for row in sorted(self.rows, key=lambda row: int(row[by]))]

    def numbers(self, name):
        return np.array([float(cell or "nan") for cell in self.column(name)])

    def classes(self, *names):
        classes = defaultdict(list)
        for row in self.rows:
            classes[tuple(row[name] for name in names)].append(row)
        return classes

    def k(self, *names):
        return min(map(len, self.classes(*names).values()))


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    def run(table, *steps, unit=None, description=None, **options):
        table = pa.table(table)
        table = table.append_column("id", pa.array(np.arange(table.num_rows)))
        recipe = {"steps": steps, "keep": ["id"], **options}
        return Run(tmp_path_factory.mktemp("release"), table, unit, recipe, description)

    return run


@pytest.fixture(scope="session")
def people():
    rng, rows = np.random.default_rng(1), 600
    age = rng.integers(18, 90, rows)
    return pa.table(
        {
            "name": [f"Person {number}" for number in range(rows)],
            "age": age,
            "sex": rng.choice(["f", "m"], rows),
            "job": rng.choice(list("abcdef"), rows, p=[0.5, 0.25, 0.15, 0.07, 0.02, 0.01]),
            "income": (1000 * age * rng.lognormal(0, 0.3, rows)).round(2),
            "savings": rng.lognormal(8, 1, rows).round(2),
            "illness": rng.choice(["none", "flu", "gout"], rows, p=[0.6, 0.3, 0.1]),
        }
    )
