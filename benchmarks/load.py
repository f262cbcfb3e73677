"""One client's small requests while another does its worst. Also request rates by wrk."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np

from benchmarks.harness import main, peak_memory, report, running_service, seconds, wait_until_idle
from tests.support.service import free_port, unique_name

ROUNDS, ROUND_SECONDS, CONNECTIONS = 3, 3, 64
ROWS = int(os.environ.get("LOAD_ROWS", "2000000"))
SECONDS = float(os.environ.get("LOAD_SECONDS", "8"))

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
_FLOOD = """
wrk.method = "POST"
wrk.headers["Authorization"] = "Bearer %(key)s"
wrk.headers["Content-Type"] = "application/json"
wrk.body = io.open("%(file)s"):read("*a")
response = function(status, headers, body)
  if status ~= %(status)d then io.stderr:write(status, " ", body, "\\n") wrk.thread:stop() end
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


def requests_per_second(service, url, key, body, connections=CONNECTIONS):
    script = service.folder / "requests.lua"
    script.write_text(_SCRIPT % {"body": body, "key": key, "run": unique_name("run")})
    command = ["wrk", "-t1", f"-c{connections}", f"-d{ROUND_SECONDS}s", "-s", script, url]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(f"Some requests failed:\n{output}")
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])


def two_tenants(service):
    """Two analysts, a table of two rows and a large one."""
    random, rules = np.random.default_rng(0), {"columns": {"x": {"bounds": [0, 1]}}}
    tiny = service.admin.upload({"x": [0.2, 0.7], "y": [0.5, 0.5]}, policy=rules)
    table = {"user": random.integers(0, ROWS // 5, ROWS), "x": random.random(ROWS)}
    large = service.admin.upload(table, policy={"privacy_unit": "user"})
    modest, greedy = (service.new_caller("analyst") for _ in range(2))
    for name, analyst in ((tiny, modest), (tiny, greedy), (large, greedy)):
        service.admin.budgets.grant(name, analyst.name, epsilon=100, delta=1e-4)
    service.admin.clients.set_quota(greedy.name, 2**40)
    return modest, greedy, tiny, large


def widest_answer(table):
    keys = "WIDTH_BUCKET(x, 0, 1, 9997) AS a, WIDTH_BUCKET(y, 0, 1, 7) AS b"
    counts = ", ".join(f"COUNT(*) * {n}.1 AS c{n}" for n in range(3))
    sql = f"SELECT {keys}, {counts} FROM {table} GROUP BY 1, 2"
    return {"sql": sql, "epsilon": 1e-6, "fresh": True}


def worst_requests(tiny, large):
    """By name: how many at once, the route, the body and the status that it must get."""
    medians = ", ".join(f"MEDIAN(x + {n}) AS m{n}" for n in range(100))
    plan = {"sql": f"SELECT {medians} FROM {tiny}", "width": 0.1}
    scan = {"sql": f"SELECT MEDIAN(x), STDDEV(x) FROM {large}", "epsilon": 1e-3, "fresh": True}
    count = {"sql": f"SELECT COUNT(*) FROM {tiny}", "epsilon": 1e-6, "fresh": True}
    padded = count | {"padding": [[0] * 9] * 500_000}
    return {
        "6 heavy scans": (6, "queries", scan, 200),
        "40 plans of 100 medians": (40, "queries/plan", plan, 200),
        "6 of the largest answers": (6, "queries", widest_answer(tiny), 200),
        "6 rehearsals of those": (6, "queries/rehearsal", widest_answer(tiny), 200),
        "100 small queries": (100, "queries", count, 200),
        "6 bodies of 15 MB": (6, "queries", padded, 422),
    }


@contextmanager
def flooding(caller, at_once, route, body, status):
    """Sends the request again and again. On exit the senders hang up."""
    script = caller.service.folder / "flood.lua"
    (file := caller.service.folder / "body.json").write_text(json.dumps(body))
    script.write_text(_FLOOD % {"file": file, "key": caller.key, "status": status})
    url = f"{caller.service.url}/v1/{route}"
    command = ["wrk", "-t1", f"-c{at_once}", "-d100s", "--timeout", "100s", "-s", script, url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as wrk:
        try:
            yield
        finally:
            wrk.terminate()
        if refusal := wrk.stderr.readline().decode():
            raise RuntimeError(f"The load was not as meant: {refusal}")


def waits(action, until):
    """The seconds that each call took. They start ten times a second, so a stall delays many."""

    def timed(due):
        action()
        return time.perf_counter() - due

    with ThreadPoolExecutor(4) as pool:
        calls, start = [], time.perf_counter()
        while not until(time.perf_counter() - start):
            calls.append(pool.submit(timed, time.perf_counter()))
            time.sleep(0.1)
        return [call.result() for call in calls]


def fair_shares():
    with running_service(job_workers=0) as service:
        modest, greedy, tiny, large = two_tenants(service)

        def ask():
            modest.query(f"SELECT COUNT(*) FROM {tiny}", epsilon=1e-3, fresh=True)

        ask()
        alone = np.quantile(waits(ask, lambda elapsed: elapsed > SECONDS / 2), 0.99)
        report("A count's 99th percentile alone", f"{alone:.3f} s")
        for name, worst in worst_requests(tiny, large).items():
            with peak_memory(service) as peak, flooding(greedy, *worst):
                waited = waits(ask, lambda elapsed: elapsed > SECONDS)
            median, slow = np.quantile(waited, [0.5, 0.99])
            measured = f"{slow:.3f} s (median {median:.3f} s, {peak['gigabytes']:.1f} GB)"
            report(f"A count's 99th percentile beside {name}", measured, "0.5 s", slow <= 0.5)
            wait_until_idle(service)


def job_shares():
    with running_service() as service:
        modest, greedy, tiny, _ = two_tenants(service)
        places = {"latitude": "y", "longitude": "x", "bbox": [0, 0, 1, 1], "epsilon": 1e-3}
        route = f"/v1/datasets/{tiny}/heatmaps"
        for _ in range(3):
            greedy.http.post(route, json=places | {"grid": [2048, 1024], "fresh": True})
        start = time.perf_counter()
        job = modest.http.post(route, json=places | {"grid": [2, 2]}).json()
        modest.jobs.get(job["id"]).wait()
        report("A tiny map behind another's three largest", f"{time.perf_counter() - start:.1f} s")


def deletion():
    with running_service(job_workers=0) as service:
        _, greedy, tiny, _ = two_tenants(service)
        while greedy.clients.quota()["used_bytes"] < 100 * ROWS:
            greedy.http.post("/v1/queries", json=widest_answer(tiny)).raise_for_status()
        service.admin.collections.create("os", mechanism="rr", epsilon=1, values=["a", "b"])
        before = sum(file.stat().st_size for file in service.files())

        def send_report():
            reply = service.admin.http.post("/v1/collections/os/reports", json={"values": [0]})
            reply.raise_for_status()

        send_report()
        deleting = threading.Timer(0.2, service.admin.datasets.delete, [tiny])
        deleting.start()
        longest = max(waits(send_report, lambda _: not deleting.is_alive()))
        freed = before - sum(file.stat().st_size for file in service.files())
        report(f"A report's longest wait while deleting {freed / 1e6:.0f} MB", f"{longest:.3f} s")


def first_query():
    """As soon as `/readyz` answers, while the job worker is still importing its libraries."""
    with running_service() as service:
        name = service.admin.upload({"k": [1, 2] * 500, "x": [0.5] * 1000}, policy={})
        for sql in (f"SELECT COUNT(*) FROM {name}", f"SELECT k, AVG(x) FROM {name} GROUP BY k"):
            service.kill()
            service.start()
            ask = partial(service.admin.query, sql, epsilon=1)
            taken = seconds(ask, repeats=1, warm_up=False)
            what = sql.replace(name, "t")
            report(f"First after a start: {what}", f"{taken:.3f} s", "0.2 s", taken <= 0.2)


if __name__ == "__main__":
    main(fair_shares, job_shares, deletion, first_query)
