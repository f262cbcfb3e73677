"""The TypeScript and Kotlin libraries. They need compilers, so only `.ci/devices` runs this."""

import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.veilstat.dp.ldp.test_device import TestDevice, link, phone

__all__ = ["TestDevice", "link", "phone"]

SDK = Path(__file__).parents[4] / "sdk"

PAGE = """<!doctype html>
<script type="importmap">{"imports": {"@noble/hashes/": "/node_modules/@noble/hashes/"}}</script>
<script type="module">
  import { Device } from "/dist/device.js";
  const { url, name, key } = Object.fromEntries(new URLSearchParams(location.search));
  const device = new Device({ url, storage: localStorage, maxEpsilon: 60 });
  const calls = [device.report("other", "b", "vsr_wrong").catch((refusal) => refusal.status)];
  calls.push(device.report(name, "b", key), device.report(name, "b", key));
  await fetch("/done", { method: "POST", body: await Promise.all(calls) });
</script>
"""


def tool(name):
    if not (found := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed.")
    return found


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def typescript():
    folder = SDK / "typescript"
    run(tool("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    run(tool("npm"), "run", "build", cwd=folder)
    return [tool("node"), folder / "test" / "driver.js"]


@pytest.fixture(scope="session")
def kotlin(tmp_path_factory):
    jar = tmp_path_factory.mktemp("kotlin") / "driver.jar"
    options = ["-Werror", "-jvm-target", "1.8", "-include-runtime"]
    run(tool("kotlinc"), *options, SDK / "kotlin" / "src", "-d", jar)
    return [tool("java"), "-XX:TieredStopAtLevel=1", "-jar", jar]


@contextmanager
def driven(*command):
    """A driver, which keeps nothing of a device in memory between commands."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as driver:

        def perform(commands):
            print(json.dumps(commands), file=driver.stdin, flush=True)
            return json.loads(driver.stdout.readline())

        yield perform


@pytest.fixture(scope="session", params=["typescript", "kotlin"])
def library(request):
    with driven(*request.getfixturevalue(request.param)) as perform:
        perform.language = request.param
        yield perform


class Site(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/?"):
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        return self.wfile.write(PAGE.encode())

    def do_POST(self):
        self.server.outcomes = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(204)
        self.end_headers()
        self.server.done.set()


def test_a_page_on_another_origin_reports_from_a_browser(typescript, service, make, tmp_path):
    poll = make(epsilon=50)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=SDK / "typescript")) as site:
        site.done = threading.Event()
        page = f"http://127.0.0.1:{site.server_port}/?url={service.url}&name={poll.name}&key={poll.key}"
        flags = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}"]
        flags += [
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        with subprocess.Popen([tool("chromium"), *flags, page]) as browser:
            threading.Thread(target=site.serve_forever, args=(0.01,)).start()
            finished = site.done.wait(90)
            browser.terminate()
        site.shutdown()
    assert finished
    assert site.outcomes == "401,sent,already_reported"
    assert poll.counts() == [[1, 0, 1, 0]]
