"""What all benchmarks share. Run one as `python -m benchmarks.NAME [SECTION ...]`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.service import Service

ROOT = Path(__file__).parents[1]
PEERS = ROOT / ".peers"
REFERENCE = Path(os.environ.get("VEILSTAT_REFERENCE_DIR", ROOT.parent / "shared"))


@contextmanager
def running_service(**settings):
    with tempfile.TemporaryDirectory() as folder, Service(folder, **settings) as service:
        wait_until_idle(service)
        yield service


def wait_until_idle(service):
    """Job workers go on importing their libraries for some seconds after the start."""
    before = -1
    while (used := sum(sum(p.cpu_times()[:2]) for p in service.processes())) > before + 0.05:
        before = used
        time.sleep(0.5)


def seconds(action, *, repeats=3, warm_up=True):
    """The median wall time."""
    if warm_up:
        action()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@contextmanager
def peak_memory(service):
    """Yields a dict whose `gigabytes` becomes the most that any of the service's processes held."""
    peak, done = {"gigabytes": 0.0}, threading.Event()

    def watch():
        while not done.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                held = max(process.memory_info().rss for process in service.processes())
                peak["gigabytes"] = max(peak["gigabytes"], held / 1e9)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def python_peer(name, *requirements):
    """The Python of an environment of the peer's own, made on first use."""
    python = PEERS / name / "bin" / "python"
    installed = PEERS / name / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / name], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        installed.touch()
    return python


def conda_peer(name, *packages):
    """The `bin` folder of a conda-forge environment, made by micromamba on first use."""
    if not (PEERS / name / "bin").exists():
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", PEERS / name, *packages], check=True)
    return PEERS / name / "bin"


def run_peer(*command):
    """Runs a script that times itself, and prints JSON as its last line."""
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(output.stdout.splitlines()[-1])


def report(what, measured, target="", met=None):
    verdict = {None: "", True: "met", False: "MISSED"}[None if met is None else bool(met)]
    print(f"{what:<58} {measured:<44} {target:<24} {verdict}".rstrip(), flush=True)


def main(*sections):
    """Runs the functions that the command line names, or all of them."""
    by_name = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No section {unknown.pop()}. Choose from {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        print(f"\n{name}", flush=True)
        by_name[name]()
