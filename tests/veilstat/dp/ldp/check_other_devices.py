"""The TypeScript and Kotlin libraries. They need compilers, so only `.ci/devices` runs this."""

import json
import os
import shutil
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.service import unique_name
from tests.veilstat.dp.ldp.conftest import Made
from tests.veilstat.dp.ldp.first_apps import OS, SDK, first_app, run_app
from tests.veilstat.dp.ldp.test_device import Relay, TestDevice, link, phone

__all__ = ["TestDevice", "link", "phone"]

KOTLIN_POLL = unique_name("os")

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
def npm_archive(tmp_path_factory):
    """Packing compiles the library too."""
    folder, destination = SDK / "typescript", tmp_path_factory.mktemp("npm")
    run(tool("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    run(tool("npm"), "pack", "--pack-destination", destination, cwd=folder)
    return next(destination.iterdir())


@pytest.fixture(scope="session")
def typescript(npm_archive):
    return [tool("node"), SDK / "typescript" / "test" / "driver.js"]


@pytest.fixture(scope="session")
def jar(tmp_path_factory):
    tool("kotlinc")
    return Path(run(SDK / "kotlin" / "build", tmp_path_factory.mktemp("libs")).strip())


@pytest.fixture(scope="session")
def java(jar, tmp_path_factory):
    """With the library, the driver and the first app on its class path."""
    folder = tmp_path_factory.mktemp("kotlin")
    (folder / "Main.kt").write_text(first_app("kotlin", "kotlin", KOTLIN_POLL))
    options = ["-Werror", "-cp", jar, f"-Xfriend-paths={jar}", "-include-runtime", "-d", "app.jar"]
    run(tool("kotlinc"), *options, "Main.kt", SDK / "kotlin" / "src" / "test", cwd=folder)
    return [
        tool("java"),
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f"{folder / 'app.jar'}{os.pathsep}{jar}",
    ]


@pytest.fixture(scope="session")
def kotlin(java):
    return [*java, "veilstat.DriverKt"]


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


def test_the_npm_archive_is_whole_and_its_first_app_reports(npm_archive, service, make, tmp_path):
    with tarfile.open(npm_archive) as archive:
        assert {"package/README.md", "package/LICENSE"} <= set(archive.getnames())
    poll, quickly = make(**OS), ["--prefer-offline", "--no-audit", "--no-fund"]
    run(tool("npm"), "install", "--prefix", tmp_path, npm_archive, *quickly)
    (tmp_path / "main.mjs").write_text(first_app("typescript", "js", poll.name))
    assert (run_app([tool("node"), "main.mjs"], poll, service.url, tmp_path), poll.reports) == (
        "sent",
        1,
    )


def test_the_jar_has_its_pom_and_its_licence(jar):
    assert f"<version>{jar.parent.name}</version>" in jar.with_suffix(".pom").read_text()
    with zipfile.ZipFile(jar) as archive:
        assert {"LICENSE", "veilstat/Device.class"} <= set(archive.namelist())


class Tunnel(Relay):
    """A proxy that is also the other end of its tunnels."""

    def do_CONNECT(self):  # noqa: N802
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with (
            suppress(OSError),
            self.server.tls.wrap_socket(self.connection, server_side=True) as inner,
        ):
            Relay(inner, self.client_address, self.server)


def test_kotlins_first_app_reports_over_tls_to_the_right_name_alone(java, link, curator, tmp_path):
    poll = Made(curator, OS | {"epsilon": 1}, KOTLIN_POLL)
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost"
    run(tool("openssl"), *certificate.split(), cwd=tmp_path)
    trust = "-importcert -noprompt -file cert -keystore trusted -storepass password"
    run(tool("keytool"), *trust.split(), cwd=tmp_path)
    link.RequestHandlerClass, link.tls = Tunnel, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    link.tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    proxied = [
        *java,
        "-Dhttps.proxyHost=127.0.0.1",
        f"-Dhttps.proxyPort={link.server_port}",
        "-Dhttp.nonProxyHosts=",
    ]
    trusting = [
        *proxied,
        "-Djavax.net.ssl.trustStore=trusted",
        "-Djavax.net.ssl.trustStorePassword=password",
    ]
    attempts = [(proxied, "localhost"), (trusting, "127.0.0.1"), (trusting, "localhost")]
    outcomes = [
        run_app([*command, "MainKt"], poll, f"https://{host}:{link.server_port}", tmp_path)
        for command, host in attempts
    ]
    assert (outcomes, poll.reports) == (["retry_later", "retry_later", "sent"], 1)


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
