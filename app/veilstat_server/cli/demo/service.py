"""A `veilstat serve` process on loopback, whose data lasts as long as it does."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

_HOST = "127.0.0.1"
_START_SECONDS = 180


@dataclass(frozen=True)
class DemoService:
    url: str
    admin_key: str
    folder: Path
    process: subprocess.Popen[bytes]

    @property
    def log(self) -> str:
        return (self.folder / "service.log").read_text()


@contextmanager
def running_service(parent: Path, preferred_port: int) -> Iterator[DemoService]:
    parent.mkdir(parents=True, exist_ok=True)
    port, admin_key = _free_port(preferred_port), secrets.token_urlsafe(32)
    # An operator's settings could point the demo at a real database.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("VEILSTAT_")}
    with TemporaryDirectory(dir=parent.resolve(), prefix="run-") as name:
        folder = Path(name)
        serve = ["serve", "--host", _HOST, "--port", str(port), "--data-dir", str(folder / "data")]
        with (folder / "service.log").open("w") as log:
            process = subprocess.Popen(  # noqa: S603 (our own command)
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "veilstat_server.cli",
                    *serve,
                ],
                env=environment | {"VEILSTAT_ADMIN_KEY": admin_key},
                stdout=log,
                stderr=log,
            )
        try:
            service = DemoService(f"http://{_HOST}:{port}", admin_key, folder, process)
            _wait_until_ready(service)
            yield service
        finally:
            process.terminate()
            process.wait()


def _free_port(preferred: int) -> int:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as the server will
        try:
            listener.bind((_HOST, preferred))
        except OSError:
            listener.bind((_HOST, 0))
        return int(listener.getsockname()[1])


def _wait_until_ready(service: DemoService) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(base_url=service.url, trust_env=False) as http:
        while service.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if http.get("/readyz").is_success:
                    return
            time.sleep(0.1)
    raise SystemExit(f"The service did not start:\n{service.log}")
