"""A real Superset on loopback, from the environment that `.ci/superset` makes."""

import os
import secrets
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.service import free_port, kill_with_children

USER, PASSWORD = "admin", secrets.token_hex(8)

# With no cache of Superset's own, every refresh reaches the service.
_CONFIG = f"""
SECRET_KEY = {secrets.token_hex(32)!r}
DATA_CACHE_CONFIG = {{"CACHE_TYPE": "NullCache"}}
WTF_CSRF_ENABLED = False
TALISMAN_ENABLED = False
RATELIMIT_ENABLED = False
"""


@contextmanager
def running_superset(environment, folder):
    """Yields an HTTP client for its API, signed in as the admin."""
    (config := folder / "superset_config.py").write_text(_CONFIG)
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    variables = inherited | {"SUPERSET_HOME": str(folder), "SUPERSET_CONFIG_PATH": str(config)}
    command, port, log_file = environment / "bin" / "superset", free_port(), folder / "superset.log"
    names = ["--firstname=A", "--lastname=B", "--email=admin@example.org"]
    with log_file.open("w") as log:
        options = {"env": variables, "cwd": folder, "stdout": log, "stderr": log}
        for step in (
            ["db", "upgrade"],
            ["fab", "create-admin", f"--username={USER}", f"--password={PASSWORD}", *names],
            ["init"],
        ):
            ended = subprocess.run([command, *step], timeout=900, **options)
            assert ended.returncode == 0, log_file.read_text()[-5000:]
        server = subprocess.Popen([command, "run", "-h", "127.0.0.1", "-p", str(port)], **options)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=300) as api:
            api.headers["Authorization"] = f"Bearer {_token(api, server, log_file)}"
            yield api
    finally:
        if server.poll() is None:
            kill_with_children(server.pid)
        server.wait()


def _token(api, server, log_file):
    login, deadline = {"username": USER, "password": PASSWORD, "provider": "db"}, time.time() + 300
    while server.poll() is None and time.time() < deadline:
        with suppress(httpx.TransportError):
            return api.post("/security/login", json=login).raise_for_status().json()["access_token"]
        time.sleep(0.2)
    raise RuntimeError(f"Superset did not start:\n{log_file.read_text()[-5000:]}")
