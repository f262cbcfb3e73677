"""Request rates by wrk, on loopback, and the bare FastAPI routes that they are compared with."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.service import free_port, unique_name

ROUNDS, ROUND_SECONDS, CONNECTIONS = 3, 3, 64

# Every request has an idempotency key of its own, and its number in place of SERIAL in the body.
_SCRIPT = """
wrk.method = "POST"
wrk.headers["Authorization"] = "Bearer %(key)s"
wrk.headers["Content-Type"] = "application/json"
local sent = 0
request = function()
  sent = sent + 1
  wrk.body = string.gsub([==[%(body)s]==], "SERIAL", sent)
  wrk.headers["Idempotency-Key"] = string.format("%(run)s%%020d", sent)
  return wrk.format()
end
"""


@contextmanager
def bare_server():
    """Yields its address. It has the routes /async and /def."""
    script, port = Path(__file__).parent / "peers" / "bare_fastapi.py", free_port()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([sys.executable, script, str(port)]) as server:
        try:
            for _ in range(600):
                with suppress(httpx.TransportError):
                    httpx.get(url)
                    break
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def requests_per_second(service, url, key, body):
    script = service.folder / "requests.lua"
    script.write_text(_SCRIPT % {"body": body, "key": key, "run": unique_name("run")})
    command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{ROUND_SECONDS}s", "-s", script, url]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"Some requests failed:\n{output}")
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])
