"""Tenants, one of them greedy, on two replicas, through SIGTERM, kill -9 and database restarts.

It needs PostgreSQL's programs, and exits with an error if a promise is broken.
"""

import argparse
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import httpx
import psutil

from benchmarks.harness import report
from benchmarks.load import two_tenants, worst_requests
from tests.replicas.cluster import Postgres, post_anywhere
from tests.support.service import Service
from veilstat_client import JobFailed, ServerError, Unreachable

EPSILON = 0.001
MOST_AT_ONCE = 12
MOST_GROWTH = 1.15
PATIENCE_SECONDS = 300
PLACES = {"latitude": "y", "longitude": "x", "bbox": [0, 0, 1, 1], "grid": [64, 64]}


class Soak:
    """One replica is never stopped, so that its memory can be followed."""

    def __init__(self, postgres, steady, victim, http, seconds):
        self.postgres, self.steady, self.victim, self.http = postgres, steady, victim, http
        self.admin, self.seconds = steady.admin, seconds
        self.modest, self.greedy, self.tiny, self.large = two_tenants(steady)
        # Its budget runs out early, and it goes on asking.
        self.poor = steady.new_caller("analyst")
        self.admin.budgets.grant(self.tiny, self.poor.name, epsilon=seconds * EPSILON)
        created = self.admin.collections.create("os", mechanism="rr", epsilon=1, values=["a", "b"])
        self.report_key = created["report_key"]
        self.delivered, self.undelivered, self.acknowledged = [], [], []
        self.faults, self.retries, self.memory = [], [], []
        self.ending = threading.Event()

    def post(self, route, key, body):
        replicas, deadline = [self.steady, self.victim], time.monotonic() + PATIENCE_SECONDS
        return post_anywhere(self.http, replicas, deadline, self.retries, f"/v1/{route}", key, body)

    def ask(self, caller, route, body, status=200):
        began, reply = time.monotonic(), self.post(route, caller.key, body)
        code = None if reply.is_success else reply.json()["code"]
        if code == "release_failed":
            self.undelivered.append((began, time.monotonic()))
        elif reply.status_code != status and (code, caller) != ("budget_exhausted", self.poor):
            raise RuntimeError(f"{route}: {reply.text}")
        elif reply.is_success and route == "queries":
            self.delivered.append(caller.name)

    def count(self, caller):
        sql = f"SELECT COUNT(*) FROM {self.tiny}"
        self.ask(caller, "queries", {"sql": sql, "epsilon": EPSILON, "fresh": True})

    def draw_map(self):
        began, body = time.monotonic(), PLACES | {"epsilon": EPSILON, "fresh": True}
        job = self.post(f"datasets/{self.tiny}/heatmaps", self.modest.key, body).raise_for_status()
        try:
            _patiently(lambda: self.modest.jobs.get(job.json()["id"]).wait().read("cells.csv"))
            self.delivered.append(self.modest.name)
        except JobFailed:
            self.undelivered.append((began, time.monotonic()))

    def send_report(self):
        reply = self.post("collections/os/reports", self.report_key, {"values": [0, 1]})
        self.acknowledged.append(reply.raise_for_status().json()["accepted"])

    def be_greedy(self):
        """Each of its worst requests in turn. Then the owner deletes what it has stored."""
        for at_once, *request in worst_requests(self.tiny, self.large).values():
            if self.ending.is_set():
                break
            with ThreadPoolExecutor(senders := min(at_once, MOST_AT_ONCE)) as pool:
                for sent in [pool.submit(self.ask, self.greedy, *request) for _ in range(senders)]:
                    sent.result()
        prune = self.admin.results.prune
        _patiently(lambda: prune(self.tiny, older_than_days=0, client=self.greedy.name))

    def note_memory(self):
        self.memory.append(psutil.Process(self.steady.process.pid).memory_info().rss / 1e9)

    def repeat(self, pause, action, *arguments):
        try:
            while not self.ending.wait(pause):
                action(*arguments)
        finally:
            self.ending.set()

    def cause_faults(self):
        """Each kind at least once."""
        ends, pause = time.monotonic() + self.seconds, min(self.seconds / 6, 20)
        for fault in cycle(["SIGTERM", "database restart", "kill -9"]):
            if self.ending.wait(pause) or (time.monotonic() > ends and len(self.faults) >= 3):
                return
            began = time.monotonic()
            if fault == "SIGTERM":
                self.victim.process.send_signal(signal.SIGTERM)
                self.victim.process.wait(PATIENCE_SECONDS)
            else:
                (self.victim if fault == "kill -9" else self.postgres).kill()
            self.faults.append((fault, began, time.monotonic()))
            if fault == "database restart":
                time.sleep(1)
                self.postgres.run("resume")
            else:
                self.victim.start()

    def run(self):
        tenants = [
            *[(0.1, self.count, self.modest), (0.1, self.count, self.poor)] * 3,
            *[(0.05, self.send_report)] * 2,
            (0.5, self.draw_map),
            (0, self.be_greedy),
            (0.5, self.note_memory),
        ]
        with ThreadPoolExecutor(len(tenants)) as pool:
            running = [pool.submit(self.repeat, *tenant) for tenant in tenants]
            try:
                self.cause_faults()
            finally:
                self.ending.set()
            for tenant in running:
                tenant.result()

    def findings(self):
        """Arguments for `report`."""
        faults = Counter(fault for fault, _, _ in self.faults)
        yield "Faults", ", ".join(f"{count} x {fault}" for fault, count in faults.items())
        yield (
            "Paid results delivered, and retries",
            f"{len(self.delivered):,}, {len(self.retries):,}",
        )

        quarter = len(self.memory) // 4
        early = statistics.median(self.memory[quarter : 2 * quarter])
        late = statistics.median(self.memory[-quarter:])
        measured, target = f"{early:.2f} GB, {late:.2f} GB", f"up to {MOST_GROWTH} times"
        yield (
            "Memory in the second and last quarters",
            measured,
            target,
            late <= MOST_GROWTH * early,
        )

        charges = {name: self.charges(name) for name in (self.tiny, self.large)}
        wrong = sum(self.wrong_balances(name, own) for name, own in charges.items())
        yield "Budgets overspent, or at odds with the ledger", str(wrong), "0", not wrong
        unasked = sum(map(len, charges.values())) - len(self.delivered) - len(self.undelivered)
        yield "Charges beyond one for each request", str(unasked), "0", not unasked

        sent, counted = sum(self.acknowledged), self.admin.collections.estimates("os")["reports"]
        yield "Reports counted", f"{counted:,} of {sent:,}", "all, once", counted == sent

        kills = [(start, end) for fault, start, end in self.faults if fault == "kill -9"]
        lost = sum(
            not any(began <= end and start <= ended for start, end in kills)
            for began, ended in self.undelivered
        )
        yield "Charges without an answer, across a kill -9", str(len(self.undelivered) - lost)
        yield "Charges without an answer otherwise", str(lost), "0", not lost

    def charges(self, name):
        return [entry for entry in self.admin.budgets.ledger(name) if entry["release_id"]]

    def wrong_balances(self, name, charges):
        def is_wrong(balance, own):
            paid = float(sum(Fraction(str(entry["epsilon"])) for entry in own))
            return abs(paid - balance["epsilon_spent"]) > 1e-9 or paid > balance["epsilon"]

        balances = self.admin.budgets.list(name)
        return is_wrong(balances["total"], charges) + sum(
            is_wrong(held, [entry for entry in charges if entry["client"] == held["client"]])
            for held in balances["budgets"]
        )


def _patiently(action):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(ServerError, Unreachable):
            return action()
        time.sleep(0.2)
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    seconds = parser.parse_args().seconds
    with ExitStack() as stack:
        folder, postgres = Path(stack.enter_context(tempfile.TemporaryDirectory())), Postgres()
        stack.callback(postgres.run, "stop")
        shared = {"database_url": postgres.url, "data_dir": folder / "data"}
        replicas = [stack.enter_context(Service(folder / name, **shared)) for name in "ab"]
        http = stack.enter_context(httpx.Client(timeout=PATIENCE_SECONDS))
        soak = Soak(postgres, *replicas, http, seconds)
        soak.run()
        findings = list(soak.findings())
    for finding in findings:
        report(*finding)
    sys.exit(any(finding[3:] == (False,) for finding in findings))


if __name__ == "__main__":
    main()
