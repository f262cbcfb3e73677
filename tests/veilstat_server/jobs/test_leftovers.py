"""Files go after the commit that drops their job, so a crash can come between the two."""

import time

from tests.stored.test_archives import ARCHIVES, unpack
from tests.support.service import Service


def test_results_whose_job_is_gone_are_swept(tmp_path):
    unpack(ARCHIVES[-1], tmp_path)
    results = tmp_path / "data" / "jobs" / "results"
    kept = set(results.rglob("*"))
    (left := results / "deleted").mkdir()
    (left / "data.csv").write_text("somebody\n")
    with Service(tmp_path, job_workers=0):
        deadline = time.monotonic() + 120
        while left.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
    assert set(results.rglob("*")) == kept
