import os
import re
import signal
import socket
import subprocess
from itertools import takewhile

import psutil
import pytest

from tests.support.service import VEILSTAT
from veilstat_client import Client

pytestmark = pytest.mark.slow


def test_the_demo_shows_a_budget_falling_and_leaves_nothing_behind(tmp_path):
    elsewhere = tmp_path / "real.sqlite"
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        subprocess.Popen(
            [VEILSTAT, "demo", "--port", str(taken.getsockname()[1])],
            env=os.environ | {"VEILSTAT_DATABASE_URL": f"sqlite:///{elsewhere}"},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
        ) as demo,
    ):
        try:
            shown = "".join(takewhile(lambda line: "Ctrl+C" not in line, demo.stdout))
            assert re.findall(r"epsilon (\S+) left of 5", shown) == ["5", "4.5", "4.4"]
            assert re.search(r"Bachelor +[\d,]+ +\([\d,]+ to [\d,]+\)", shown)
            url, key = re.search(r"curator +(\S+)/#key=(\S+)", shown).groups()
            with Client(url, key) as curator:
                assert {d["name"] for d in curator.datasets.list()} == {"census", "checkins"}
                assert curator.collections.get("browser")["reports"] == 20_000
                kinds = {job["kind"] for job in curator.jobs.list()}
                assert kinds >= {"heatmap", "risk", "recipe_search", "dp_synthesis"}
            started = psutil.Process(demo.pid).children()
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0
    assert not any(process.is_running() for process in started)
    assert list(tmp_path.rglob("*")) == [tmp_path / ".demo"]
