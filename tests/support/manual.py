"""Follows a page of the manual as a reader would. `python -m tests.support.manual PAGE BIN`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.service import free_port


def follow(page, bin_dir, folder):
    """Runs the page's `sh` blocks in one shell, and its `python` blocks too. Returns the output."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
    port = free_port()
    script = "set -e\ntrap 'for job in $(jobs -p); do kill $job; done; wait' EXIT\n"
    for language, code in blocks:
        if language == "python":
            script += f"python - <<'END'\n{code}END\n"
        elif not code.startswith("make "):
            script += code
    # A reader has port 8000 to themselves.
    script = script.replace("veilstat serve &", f"veilstat serve --port {port} &")
    script = re.sub(r"(?m)^(pip install|python3 -m venv).*$", "", script)
    script = script.replace(":8000", f":{port}")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("VEILSTAT_")}
    environment = inherited | {
        "PATH": f"{bin_dir}:{os.environ['PATH']}",
        "VEILSTAT_URL": f"http://127.0.0.1:{port}",
    }
    result = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        people = "".join(f"{20 + n % 50},{('Female', 'Male')[n % 2]}\n" for n in range(2000))
        Path(scratch, "people.csv").write_text(f"age,sex\n{people}")
        print(follow(Path(sys.argv[1]), sys.argv[2], scratch))
