import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.support.local_release import local_release, meter_for, policy_for, store
from tests.support.samplers import order_candidate_keys
from veilstat.core.output import Output
from veilstat.dp.synthesis import aim
from veilstat.dp.synthesis.release import release_table
from veilstat.dp.synthesis.schemas import PrivateSynthesisRequest, SynthesisRequest


@pytest.fixture
def noise_seed():
    return 0


@pytest.fixture
def repeatable(monkeypatch, noise_seed):
    """OpenDP cannot be seeded, so NumPy draws noise and choices of the same scale in its place.

    The loss audit runs the real samplers. Margins here must still hold under other seeds.
    """
    seeded = np.random.default_rng
    random = seeded(noise_seed)

    def add_noise(noise, exact):
        return exact + random.normal(0, noise.scale, exact.shape).round().astype(np.int64)

    def noisy_max(scores, sensitivity, _mechanism, rho):
        scale = 2 * sensitivity / math.sqrt(8 * rho)
        return int(np.argmax(scores + random.gumbel(0, scale, len(scores))))

    monkeypatch.setattr("veilstat.privacy.meter.add_noise", add_noise)
    monkeypatch.setattr("veilstat.privacy.meter.noisy_max", noisy_max)
    monkeypatch.setattr(np.random, "default_rng", lambda seed=noise_seed: seeded(seed))
    monkeypatch.setattr(aim, "_GUESS_ROWS", 5_000)
    order_candidate_keys(monkeypatch)


@pytest.fixture
def synthesise(local_settings, tmp_path, repeatable):
    """Gives the file and the result."""

    def run(table, request=None, *, epsilon=1, **policy):
        version = store(local_settings, pa.table(table))
        body = SynthesisRequest(**{"method": "dp", "epsilon": 1, "report": False} | (request or {}))
        meter = meter_for("gaussian", epsilon, 1e-7, selects_keys=True)
        with local_release(local_settings, version, policy_for(version, **policy), meter) as paid:
            output = Output(tmp_path, lambda *_: None)
            result = release_table(paid, PrivateSynthesisRequest.of(body), output)
        assert meter.remaining == 0
        return pd.read_csv(tmp_path / "data.csv", skip_blank_lines=False), result

    return run
