"""nginx and PgBouncer on loopback, configured as the manual says."""

import os
import re
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.support.service import free_port
from tests.veilstat_server.jobs.waiting import until

_MANUAL = Path(__file__).parents[2] / "docs/deployment.md"
_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {
        listen 127.0.0.1:%(port)d;
        location / { return 418; }
        %(location)s
    }
}
"""
_PGBOUNCER = """
[databases]
* = host=%(host)s port=%(server_port)d user=%(user)s %(password)s
%(settings)s
listen_addr = 127.0.0.1
listen_port = %(port)d
unix_socket_dir =
auth_type = any
default_pool_size = %(pool_size)d
server_round_robin = 1
"""


def _from_manual(language):
    [block] = re.findall(rf"```{language}\n(.*?)```", _MANUAL.read_text(), re.DOTALL)
    return block


@contextmanager
def _listening(command, port):
    def is_up():
        assert process.poll() is None, f"{command[0]} did not start."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command) as process:
        try:
            until(is_up)
            yield
        finally:
            process.kill()


@contextmanager
def nginx(service):
    """Yields the address of its root, and keeps its access log in the service's folder."""
    port, file = free_port(), service.folder / "nginx.conf"
    location = _from_manual("nginx").replace("http://127.0.0.1:8000", service.url)
    file.write_text(_NGINX % {"port": port, "location": location})
    with _listening(["nginx", "-p", service.folder, "-c", file, "-e", "stderr"], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def pgbouncer(postgres_url, pool_size):
    """Yields the same database's URL. Transactions go to the server's sessions in rotation."""
    url, port = make_url(postgres_url), free_port()
    values = {
        "host": url.host,
        "server_port": url.port or 5432,
        "user": url.username,
        "password": f"password={url.password}" if url.password else "",
        "settings": _from_manual("ini"),
        "port": port,
        "pool_size": pool_size,
    }
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        file.write(_PGBOUNCER % values)
        file.flush()
        user = ["--user", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        with _listening(["pgbouncer", "--quiet", *user, file.name], port):
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
