"""No request gets a 500, hangs, strays from the OpenAPI document, or is both refused and charged.

Run by `.ci/fuzz`, which installs Schemathesis. The service starts from the newest stored archive.
"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from tests.stored.test_archives import ARCHIVES, unpack
from tests.support.service import Service
from veilstat_client import JobFailed

SCHEMATHESIS = Path(sys.prefix) / "fuzz" / "bin" / "schemathesis"
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)
SEED = os.environ.get("VEILSTAT_FUZZ_SEED")
# With a seed it is a search: more requests, every boundary value, and jobs are run.
EFFORT = (
    ["--phases=examples,coverage,fuzzing", "--max-examples=60", f"--seed={SEED}"]
    if SEED
    else ["--phases=examples,fuzzing", "--max-examples=10", "--generation-deterministic"]
)


def charged(service):
    """The id of every answer and job that has been paid for."""
    with closing(sqlite3.connect(service.data_dir / "state.sqlite")) as state:
        return {id for (id,) in state.execute("SELECT coalesce(job_id, id) FROM releases")}


def granted(requests):
    """The same, as replies to POSTs gave them."""
    ids = set()
    for entry in json.loads(requests.read_text())["log"]["entries"]:
        reply = entry["response"]
        if entry["request"]["method"] == "POST" and reply["status"] in (200, 202):
            is_json = reply["content"]["mimeType"] == "application/json"
            ids.add(json.loads(reply["content"]["text"]).get("id") if is_json else None)
    return ids


def test_generated_requests_are_answered_or_refused(tmp_path):
    unpack(ARCHIVES[-1], tmp_path)
    with Service(
        tmp_path, job_workers=int(bool(SEED)), max_waiting_jobs=10**6, result_quota="1PiB"
    ) as service:
        for name in ("people", "visits"):
            policy = service.admin.policies.get(name)
            service.admin.policies.set(
                name, **policy | {"budget": policy["budget"] | {"epsilon": 1000}}
            )
        before, requests = charged(service), tmp_path / "requests.har"
        options = {
            "header": f"Authorization: Bearer {service.admin.key}",
            "checks": ",".join(CHECKS),
            "request-timeout": 60,
            "max-redirects": 0,
            "suppress-health-check": "all",
            "warnings": "off",
            "report-har-path": requests,
        }
        command = [SCHEMATHESIS, "run", f"{service.url}/openapi.json", "--no-shrink", *EFFORT]
        command += [f"--{name}={value}" for name, value in options.items()]
        hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("hooks.py"))}
        assert subprocess.call(command, cwd=tmp_path, env=os.environ | hooks, timeout=3600) == 0

        charges = charged(service) - before
        assert charges, "No request got as far as a charge."
        assert charges <= granted(requests)
        for job in service.admin.jobs.list() if SEED else ():
            with suppress(JobFailed):
                service.admin.jobs.get(job["id"]).wait(timeout=600)
        assert '"level": "error"' not in service.log
