"""A real `veilstat serve` process on loopback, for tests and benchmarks."""

import os
import secrets
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import pyarrow as pa
import pyarrow.parquet

from veilstat_client import Client

VEILSTAT = Path(sys.executable).with_name("veilstat")
ADMIN_KEY = "an-admin-key-that-is-long-enough"

_PORTS = range(21_000, 32_768)


def free_port():
    """A port that stays this process's own, even while its server is starting or killed.

    The kernel hands out no port in this range by itself. Other test processes are kept off by
    the UDP port of the same number, which is held until this process ends.
    """
    for port in _PORTS:
        with (
            suppress(OSError),
            socket.socket(type=socket.SOCK_DGRAM) as claim,
            socket.socket() as listener,
        ):
            claim.bind(("127.0.0.1", port))
            listener.bind(("127.0.0.1", port))
            claim.detach()
            return port
    raise RuntimeError("No port is free.")


def unique_name(prefix):
    return f"{prefix}_{secrets.token_hex(5)}"


class Caller(Client):
    """The Python client, with its name and key, plain HTTP and the command line."""

    def __init__(self, service, name, key):
        super().__init__(service.url, key, retries=0, timeout=600)
        self.service, self.name, self.key = service, name, key
        self.http = self._transport.http

    def cli(self, *arguments, check=True, cwd=None, input=None):
        result = subprocess.run(
            [VEILSTAT, *map(str, arguments)],
            env=os.environ | {"VEILSTAT_URL": self.service.url, "VEILSTAT_KEY": self.key},
            capture_output=True,
            text=True,
            timeout=600,
            cwd=cwd,
            input=input,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def upload(self, table, *, policy=None, **options):
        """Makes a dataset from a file, or from what `pyarrow.table` takes. Returns its name.

        A policy is row-level, with the largest budget, unless it says otherwise.
        """
        name = unique_name("data")
        if isinstance(table, Path):
            self.datasets.upload(name, table, **options)
        else:
            file = self.service.folder / f"{name}.parquet"
            pyarrow.parquet.write_table(pa.table(table), file)
            self.datasets.upload(name, file, **options)
            file.unlink()
        if policy is not None:
            defaults = {"privacy_unit": None, "budget": {"epsilon": 1000, "delta": 1e-3}}
            self.policies.set(name, **defaults | policy)
        return name


class Service:
    """Keyword arguments are settings: `job_workers=0` sets VEILSTAT_JOB_WORKERS.

    With `checkout`, the server is that of another copy of the source, on this environment.
    """

    probe = "/readyz"

    def __init__(self, folder, *, workers=1, checkout=None, **settings):
        self.command, self.environment = _command_in(checkout) if checkout else ([VEILSTAT], {})
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = Path(settings.pop("data_dir", self.folder / "data"))
        self.log_file = self.folder / "service.log"
        self.settings = {"admin_key": ADMIN_KEY} | settings
        self.workers = workers
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self._callers = ExitStack()
        self.admin = self.caller("admin", self.settings["admin_key"])

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._callers.close()
        self.kill()

    @property
    def log(self):
        return self.log_file.read_text()

    def files(self, folder="."):
        """Under a folder of the data directory, which workers may be clearing meanwhile."""
        walk = os.walk(self.data_dir / folder)
        return [Path(parent, name) for parent, _, names in walk for name in names]

    def files_holding(self, text, folder="."):
        found = []
        for file in self.files(folder):
            with suppress(FileNotFoundError):
                if text.encode() in file.read_bytes():
                    found.append(file)
        return found

    def caller(self, name, key):
        return self._callers.enter_context(Caller(self, name, key))

    def new_caller(self, role):
        name = unique_name(role)
        return self.caller(name, self.admin.clients.create(name, role=role)["key"])

    def start(self):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("VEILSTAT_")}
        settings = {f"VEILSTAT_{k.upper()}": str(v) for k, v in self.settings.items()}
        options = ["--port", self.port, "--data-dir", self.data_dir, "--workers", self.workers]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", *map(str, options)],
                env=inherited | self.environment | settings,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.admin.http.get(self.probe).is_success:
                    return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"The service did not start:\n{self.log}")

    def processes(self):
        """The server and all that it started."""
        server = psutil.Process(self.process.pid)
        return [server, *server.children(recursive=True)]

    def kill(self):
        """kill -9 for the whole service. `start` brings it back on the same port and data."""
        if self.process.poll() is None:
            kill_with_children(self.process.pid)
            self.process.wait()


def _command_in(checkout):
    """Its own entry point, since version 0.1.0 had other packages."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    module, function = project["scripts"]["veilstat"].split(":")
    source = checkout if module.startswith("app.") else checkout / "app"
    paths = os.pathsep.join(str(path.resolve()) for path in (source, checkout / "sdk" / "python"))
    script = f"from {module} import {function}; {function}()"
    return [sys.executable, "-P", "-c", script], {"PYTHONPATH": paths}


def kill_with_children(pid):
    """kill -9. On return they have let go of their ports and locks."""
    server = psutil.Process(pid)
    server.suspend()  # so that it starts no child unseen
    processes = [*server.children(recursive=True), server]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while not all(map(has_died, processes)):
        time.sleep(0.01)


def has_died(process):
    """A process shows as a zombie once its first thread has ended, while others keep its files."""
    with suppress(psutil.NoSuchProcess):
        is_zombie = process.status() == psutil.STATUS_ZOMBIE
        return not process.is_running() or (is_zombie and process.num_threads() <= 1)
    return True
