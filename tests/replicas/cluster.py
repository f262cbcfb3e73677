"""A PostgreSQL that can be killed, and a caller that outlasts outages."""

import random
import secrets
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.service import free_port, kill_with_children


class Postgres:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="veilstat-kills.")), free_port()
        self.url = self.run("start")

    def run(self, action):
        script = Path(__file__).parents[2] / ".ci/postgres"
        command = [script, action, self.folder, str(self.port)]
        return subprocess.check_output(command, text=True).strip()

    def kill(self):
        pid_file = self.folder / "data/postmaster.pid"
        kill_with_children(int(pid_file.read_text().split()[0]))
        pid_file.unlink()  # in a container, nothing may reap the dead server


def post_anywhere(http, replicas, deadline, faults, route, key, body):
    """Tries any replica, with one Idempotency-Key, until one gives a verdict."""
    headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": secrets.token_hex(16)}
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            reply = http.post(random.choice(replicas).url + route, json=body, headers=headers)
            if reply.status_code != 503:
                return reply
        faults.append(route)
        time.sleep(0.2)
    raise TimeoutError(route)
