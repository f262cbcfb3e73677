"""What is far past a limit is refused without the service taking it in."""

import gzip
from pathlib import Path

import pytest

from tests.support.service import Service

pytestmark = pytest.mark.slow

MOST_GROWTH = 300 * 2**20


def peak_bytes(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="It reads Linux's /proc.")
def test_no_refusal_takes_much_memory(tmp_path):
    with Service(tmp_path, job_workers=0) as service:
        name, http = service.admin.upload({"x": [1, 2]}, policy={}), service.admin.http
        service.admin.query(f"SELECT COUNT(*) FROM {name}", epsilon=1)
        before = peak_bytes(service)

        def query(**body):
            return http.post("/v1/queries", json=body | {"epsilon": 1})

        def raw(content):
            headers = {"Content-Type": "application/json"}
            return http.post("/v1/queries", content=content, headers=headers)

        def upload(filename, content):
            return http.post(
                "/v1/datasets", data={"name": "a"}, files={"file": (filename, content)}
            )

        where, count = f"SELECT COUNT(*) FROM {name} WHERE", [{"function": "count"}]
        replies = [
            raw(b" " * 2**26),
            raw(b"[" * 2**23),
            query(sql=f"{where} {'(' * 90_000}x{')' * 90_000}"),
            query(sql=f"{where} x IN ({'1,' * 90_000}1)"),
            query(sql=f"{where} {'NULLIF(' * 30}x{', 1)' * 30} > 0"),
            query(dataset=name, aggregates=count * 100_000),
            upload("wide.csv", b",".join(b"c%d" % n for n in range(200_000)) + b"\n1\n"),
            upload("long.csv", b"a,b\n1," + b"x" * 2**25),
            upload("bomb.csv.gz", gzip.compress(gzip.compress(b"1\n" * 2**22) * 2000)),
        ]
        assert [reply.status_code in (413, 422) for reply in replies] == [True] * len(replies)
        assert peak_bytes(service) - before < MOST_GROWTH
        assert service.admin.budgets.list(name)["total"]["epsilon_spent"] == 1
