"""Releases on a real engine with no server or ledger around them, for many quick draws."""

from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tests.support.service import unique_name
from veilstat.dp.release import Release
from veilstat.ingest.options import ReadOptions
from veilstat.ingest.reader import read_table
from veilstat.privacy.accounting import BasicAccountant, Budget, RequestedBudget, exact
from veilstat.privacy.budgets import Charged
from veilstat.privacy.meter import Meter, Noisy
from veilstat.privacy.noise import Laplace, Mechanism
from veilstat.privacy.policy import Rules, bind_policy
from veilstat_server.datasets.catalog import Version
from veilstat_server.datasets.storage import adopt_part, open_version


def store(settings, table):
    """A version that holds `table`, loaded as an upload would be."""
    source = settings.scratch_dir / unique_name("table")
    pyarrow.parquet.write_table(pa.table(table), source)
    target = source.with_suffix(".duckdb")
    loaded = read_table(
        source, target, filename="t.parquet", options=ReadOptions(), settings=settings
    )
    source.unlink()
    return Version(source.name, 1, loaded.columns, (adopt_part(settings, target),), loaded.rows)


def cost_of(mechanism="laplace", epsilon=1, delta=1e-6, *, selects_keys=False):
    accountant = BasicAccountant(Budget(Fraction(1000), Fraction(1)))
    requested = RequestedBudget(Mechanism(mechanism), exact(epsilon), exact(delta))
    return accountant.price(requested, selects_keys=selects_keys)


def meter_for(mechanism="laplace", epsilon=1, delta=1e-6, *, selects_keys=False, kind=Meter):
    return kind(Mechanism(mechanism), cost_of(mechanism, epsilon, delta, selects_keys=selects_keys))


def policy_for(version, **rules):
    return bind_policy(Rules(**{"privacy_unit": None} | rules), version.columns)


@contextmanager
def local_release(settings, version, policy, meter):
    with open_version(settings, version) as session:
        yield Release("test", 1, policy, meter, Charged(), session)


class QuickMeter(Meter):
    """Noise of the same scale from a seeded NumPy generator, for thousands of repeatable draws."""

    def __init__(self, mechanism, cost):
        super().__init__(mechanism, cost)
        self.random = np.random.default_rng(0)

    def _add(self, noise, exact):
        draw = self.random.laplace if isinstance(noise, Laplace) else self.random.normal
        return exact + draw(0, noise.scale, exact.shape).round().astype(np.int64)


def quick_meters(count, mechanism="laplace", epsilon=1):
    random = np.random.default_rng(0)
    for _ in range(count):
        meter = meter_for(mechanism, epsilon, kind=QuickMeter)
        meter.random = random
        yield meter


class RecordingMeter(Meter):
    """Keeps each exact vector, with its stated sensitivity and the noisy result.

    With `script` set to another meter's `records`, it hands those noisy results back. A release
    on a neighbouring table then takes the same turns, and the exact vectors can be compared.
    """

    script = None

    def __init__(self, mechanism, cost):
        super().__init__(mechanism, cost)
        self.records = []

    def noise(self, exact, share):
        noisy = super().noise(exact, share)
        if self.script is not None:
            noisy = Noisy(self.script[len(self.records)][2].values, noisy.noise)
        self.records.append((exact.values.copy(), exact.l1, noisy))
        return noisy
