import os
import re
import subprocess
from pathlib import Path

from tests.support.service import VEILSTAT, unique_name


def test_the_page_on_versions_prints_what_it_shows(curator, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "versions.md").read_text()
    commands, shown = (
        "".join(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL))
        for language in ("sh", "text")
    )
    caller = {"VEILSTAT_URL": curator.service.url, "VEILSTAT_KEY": curator.key}
    done = subprocess.run(
        ["bash", "-ec", commands.replace("clinic", unique_name("clinic"))],
        cwd=tmp_path,
        env=os.environ | caller | {"PATH": f"{VEILSTAT.parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    printed = (line.split() for line in done.stdout.splitlines())
    assert [line for line in shown.splitlines() if line.split() not in printed] == [], done.stdout
