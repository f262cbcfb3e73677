"""The client behind a proxy that loses replies after the service has acted."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from tests.support.service import free_port, unique_name
from veilstat_client import Client, Unreachable, dbapi


@pytest.fixture
def lossy(service):
    """A proxy's address, and the requests that it passed on. The first reply never arrives."""
    passed = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = httpx.post(service.url + self.path, content=body, headers=dict(self.headers))
            passed.append(reply.status_code)
            if len(passed) > 1:
                self.send_response(reply.status_code)
                self.end_headers()
                self.wfile.write(reply.content)

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", passed
        server.shutdown()


def test_a_query_whose_reply_is_lost_is_retried_and_charged_once(curator, lossy):
    (url, passed), name = lossy, curator.upload({"x": [1]}, policy={})
    with Client(url, curator.key) as client:
        answer = client.query(f"SELECT COUNT(*) FROM {name}", epsilon=1, fresh=True)
    assert (passed, answer.charged["epsilon"]) == ([200, 200], 1)
    assert curator.budgets.list(name)["total"]["epsilon_spent"] == 1


def test_the_sql_driver_retries_a_lost_reply_and_pays_once(curator, lossy):
    (url, passed), name = lossy, curator.upload({"x": [1]}, policy={})
    with dbapi.connect(url, curator.key, epsilon=1) as connection:
        cursor = connection.cursor().execute(f"SELECT COUNT(*) FROM {name} -- veilstat: fresh=1")
    assert (passed, cursor.rowcount) == ([200, 200], 1)
    assert curator.budgets.list(name)["total"]["epsilon_spent"] == 1


def test_a_call_that_could_act_twice_is_not_retried(service, lossy):
    url, passed = lossy
    with Client(url, service.admin.key) as client, pytest.raises(Unreachable):
        client.clients.create(unique_name("client"), role="analyst")
    assert passed == [201]


def test_no_service_at_the_address_is_a_typed_error():
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url, "key", retries=1) as client, pytest.raises(Unreachable, match=url):
        client.datasets.list()
