from pathlib import Path

import pytest

from tests.support.manual import follow
from tests.support.service import VEILSTAT

pytestmark = pytest.mark.slow


def test_the_tutorial_runs_as_written(tmp_path):
    output = follow(Path(__file__).parents[2] / "docs" / "tutorial.md", VEILSTAT.parent, tmp_path)
    assert "A stored answer: free." in output
    assert "Small groups are withheld" in output
    assert "Offer less" in output
