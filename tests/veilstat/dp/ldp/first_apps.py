"""Runs the program on each device library's page."""

import os
import re
import subprocess
from pathlib import Path

SDK = Path(__file__).parents[4] / "sdk"
OS = {"values": ["android", "ios", "other"], "other": "other"}


def first_app(library, language, name):
    """The program on a library's page, for this collection."""
    page = (SDK / library / "README.md").read_text()
    return re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1].replace('"os"', f'"{name}"')


def run_app(command, poll, url, folder):
    environment = os.environ | {"VEILSTAT_URL": url, "REPORT_KEY": poll.key}
    output = subprocess.check_output(command, cwd=folder, env=environment, text=True, timeout=120)
    return output.strip().lower()
