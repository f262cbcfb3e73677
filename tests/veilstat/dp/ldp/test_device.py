"""What every device library must do. `check_other_devices.py` runs it on TypeScript and Kotlin."""

import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.veilstat.dp.ldp.populations import PAPER, names
from veilstat_client import Refusal
from veilstat_client.cells import CellGrid
from veilstat_client.device import Device
from veilstat_client.randomizers import Rappor, from_config, randomize

DAY = 86_400
NOON = 20_000 * DAY + DAY // 2
PACIFIC = {"bbox": [179, -17, -179, -16], "columns": 4, "rows": 2}
STAIRCASE = {"mechanism": "staircase", "values": None, "grid": PACIFIC}
VECTORS = json.loads((Path(__file__).parents[4] / "sdk" / "vectors.json").read_text())


def perform(command):
    """The Python library's side of the commands that the other libraries' drivers take."""
    if command["command"] == "bloom":
        return Rappor(**command["rappor"]).bloom_bits(command["value"], command["cohort"])
    if command["command"] == "randomize":
        randomizer = from_config(command["config"])
        seeds = {name: bytes.fromhex(command[name]) for name in ("secret", "fresh")}
        seeds["grid"] = CellGrid.from_config(command["config"])
        tag, report = randomize(randomizer, command["collection"], command["value"], **seeds)
        return {"tag": tag, "report": report, "epsilon": randomizer.epsilon}
    options = {name: command[name] for name in ("state", "max_epsilon")}
    device = Device(command["url"], clock=lambda: command["now"], **options)
    try:
        name, value, key = command["collection"], command["value"], command["report_key"]
        if isinstance(value, list):
            outcome = device.report_location(name, *value, report_key=key)
        else:
            outcome = device.report(name, value, report_key=key)
    except Refusal as refusal:
        return {"outcome": f"refused {refusal.status}"}
    except ValueError:
        return {"outcome": "unsafe"}
    except sqlite3.DatabaseError:
        return {"outcome": "failed"}
    return {"outcome": outcome, "spent": device.epsilon_spent}


@pytest.fixture
def library():
    """Takes commands, runs them at the same time, and keeps nothing in memory between calls."""
    with ThreadPoolExecutor(4) as threads:
        yield lambda commands: list(threads.map(perform, commands))


class Relay(BaseHTTPRequestHandler):
    """Stands between a device and the service, to see what is sent and to lose or forge replies."""

    def relay(self):
        link = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            h: self.headers[h]
            for h in ("Authorization", "Idempotency-Key", "Content-Type")
            if h in self.headers
        }
        reply = link.http.request(self.command, self.path, content=body, headers=headers)
        status, content = reply.status_code, reply.content
        if self.command == "POST":
            link.posts.append((headers["Idempotency-Key"], json.loads(body)))
            if link.fault == "lost":
                return
            status = link.fault or status
        elif link.forgery:
            content = json.dumps(reply.json() | link.forgery).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = relay  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def link(curator):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.http, server.posts, server.fault, server.forgery = curator.http, [], None, None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Phone:
    def __init__(self, library, url, state):
        self.library, self.url, self.state = library, url, state
        self.limit, self.spent = 10, None

    def command(self, poll, value, day=0, **changes):
        app = {"url": self.url, "state": str(self.state), "max_epsilon": self.limit}
        call = {"collection": poll.name, "report_key": poll.key, "value": value}
        return {"command": "report", "now": NOON + round(day * DAY)} | app | call | changes

    def report(self, *arguments, **changes):
        [result] = self.library([self.command(*arguments, **changes)])
        self.spent = result.get("spent")
        return result["outcome"]


@pytest.fixture
def phone(library, link, tmp_path):
    return Phone(library, f"http://127.0.0.1:{link.server_port}/", tmp_path / "app" / "state")


class TestDevice:
    def test_matches_the_shared_vectors(self, library):
        results = library([vector | {"command": "randomize"} for vector in VECTORS])
        for vector, result in zip(VECTORS, results, strict=True):
            assert (result["tag"], result["report"]) == (vector["tag"], vector["report"])
            assert result["epsilon"] == pytest.approx(vector["epsilon"])

    @pytest.mark.parametrize(
        ("dialect", "client"), [("python", "python"), ("python", "cpp"), ("java", "java")]
    )
    def test_hashes_as_googles_clients_do(self, library, reference, dialect, client):
        vectors = json.loads((reference / "expected" / "rappor_vectors.json").read_text())[
            "vectors"
        ]
        vectors = [v for v in vectors if v.get(client) and (client != "cpp" or v["k"] <= 256)]
        rappor = asdict(PAPER) | {"hash": dialect}
        results = library(
            [
                v | {"command": "bloom", "rappor": rappor | {"k": v["k"], "h": v["h"]}}
                for v in vectors
            ]
        )
        assert len(vectors) > 200
        if client == "python":
            assert results == [v[client]["bits"] for v in vectors]
        else:
            assert [sorted(set(bits)) for bits in results] == [
                v[client]["bits_sorted"] for v in vectors
            ]

    @pytest.mark.parametrize(
        "design",
        [
            {"epsilon": 60, "values": ["a", "東京", "c"]},
            {"mechanism": "oue", "epsilon": 60, "values": ["a", "東京", "c"]},
            {"rappor": {"k": 256, "m": 4, "f": 1e-9}},
            {"rappor": {"k": 300, "m": 4, "f": 1e-9, "hash": "java"}},
        ],
    )
    def test_reports_decode_to_the_value(self, phone, make, service, tmp_path, design):
        poll = make(**design)
        options = {"url": service.url, "max_epsilon": 100}
        crowd = [
            phone.command(poll, "東京", state=str(tmp_path / f"{n}"), **options) for n in range(30)
        ]
        assert {result["outcome"] for result in phone.library(crowd)} == {"sent"}
        candidates = ["a", "東京", "c"] if "rappor" in design else None
        result = poll.owner.collections.estimates(poll.name, candidates=candidates)
        assert result["reports"] == 30
        assert max(result["estimates"], key=lambda one: one["share"])["value"] == "東京"

    def test_reports_once_in_a_window_even_when_called_at_the_same_time(self, phone, make):
        poll = make()
        results = phone.library([phone.command(poll, "a")] * 4)
        assert sorted(r["outcome"] for r in results) == ["already_reported"] * 3 + ["sent"]
        assert phone.report(poll, "b", day=0.49) == "already_reported"
        assert phone.report(poll, "a", day=0.5) == "sent"
        assert poll.reports == 2

    @pytest.mark.parametrize(
        "design",
        [{"values": names(5000)}, {"mechanism": "oue", "values": names(200)}, {"rappor": {}}],
    )
    def test_the_permanent_response_outlasts_restarts(self, phone, link, make, design):
        poll = make(epsilon=1, **design)
        assert [phone.report(poll, "v1", day) for day in range(3)] == ["sent"] * 3
        keys, reports = zip(*link.posts, strict=True)
        assert reports[0] == reports[1] == reports[2]
        assert len(set(keys)) == 3
        assert {len(bytes.fromhex(key)) for key in keys} == {16}
        assert phone.spent == pytest.approx(1)

    def test_rappor_sends_fresh_bits_and_spends_up_to_its_lifetime_epsilon(self, phone, link, make):
        poll, spent = make(rappor=asdict(PAPER)), []
        for day in range(6):
            assert phone.report(poll, "a secret site", day) == "sent"
            spent.append(phone.spent)
        assert spent == pytest.approx([1.0743, 2.1486, 3.2229, 4.2971, 4.3944, 4.3944], abs=1e-4)
        assert len({report["bits"][0] for _, report in link.posts}) == 6
        assert len({report["cohorts"][0] for _, report in link.posts}) == 1
        assert b"secret site" not in phone.state.read_bytes()
        assert phone.state.stat().st_mode & 0o077 == 0

    def test_the_limit_holds_over_values_collections_and_configs(self, phone, link, make):
        first, second, phone.limit = make(epsilon=0.1), make(epsilon=0.1), 0.3
        assert [phone.report(first, "a"), phone.report(second, "a")] == ["sent", "sent"]
        assert phone.report(first, "b", day=1) == "sent"
        assert phone.report(first, "c", day=2) == "over_limit"
        link.forgery = {"values": ["b", "a", "c"]}
        assert phone.report(first, "a", day=3) == "over_limit"
        link.forgery = None
        assert phone.report(first, "a", day=3) == "sent"
        assert (len(link.posts), phone.spent) == (5, pytest.approx(0.3))

    def test_over_the_limit_the_last_answer_stands_in_for_silence(self, phone, link, make):
        poll, phone.limit = make(epsilon=50), 100
        outcomes = [phone.report(poll, value, day) for day, value in enumerate("abcac")]
        assert outcomes == ["sent", "sent", "over_limit", "sent", "over_limit"]
        assert [body["values"][0] for _, body in link.posts] == [0, 1, 1, 0, 0]
        assert phone.spent == 100

    def test_a_stand_in_gets_rappors_fresh_noise_and_is_paid_for(self, phone, link, make):
        rappor = {"k": 1024, "p": 0.05, "q": 0.95, "f": 0.2}
        poll, phone.limit = make(rappor=rappor), 4.5  # a report costs 3.63, and any number 4.39
        assert [phone.report(poll, "a"), phone.report(poll, "b", 1)] == ["sent", "over_limit"]
        first, second = (int(body["bits"][0], 16) for _, body in link.posts)
        assert 50 < (first ^ second).bit_count() < 160  # 97, and 248 for another response
        assert phone.spent == pytest.approx(4.3944, abs=1e-4)

    @pytest.mark.parametrize(
        ("forgery", "outcome"),
        [
            ({"rappor": asdict(PAPER) | {"p": 0, "q": 1, "f": 0.01}, "epsilon": 0.1}, "over_limit"),
            ({"rappor": asdict(PAPER) | {"p": 0, "q": 1, "f": 0}}, "unsafe"),
            ({"rappor": asdict(PAPER) | {"p": 0, "f": 0}}, "unsafe"),
            ({"rappor": asdict(PAPER) | {"f": 1.5}}, "unsafe"),
            ({"rappor": asdict(PAPER) | {"h": -2}}, "unsafe"),
            ({"mechanism": "rr", "values": ["a", "b"], "epsilon": -50}, "unsafe"),
            ({"mechanism": "plain"}, "unsafe"),
            ({"window_seconds": 0}, "unsafe"),
        ],
    )
    def test_works_out_epsilon_for_itself(self, phone, link, make, forgery, outcome):
        link.forgery = forgery
        assert phone.report(make(rappor=asdict(PAPER)), "a") == outcome
        assert link.posts == []

    @pytest.mark.parametrize("mechanism", ["staircase", "rr"])
    def test_finds_the_cell_across_the_antimeridian(self, phone, link, make, mechanism):
        poll, phone.limit = make(**STAIRCASE | {"mechanism": mechanism, "epsilon": 50}), 500
        places = [[-17, 179], [-16.2, -179.9], [-16, 181], [-16.5, 0], [10, 179.5]]
        assert {phone.report(poll, place, day) for day, place in enumerate(places)} == {"sent"}
        assert [body["values"] for _, body in link.posts] == [[0], [6], [7], [8], [8]]

    def test_pays_for_each_cell_once_and_anew_under_another_grid(self, phone, link, make):
        poll, phone.limit = make(**STAIRCASE), 2
        assert phone.report(poll, [-16.9, 179.1]) == phone.report(poll, [-16.6, 179.4], 1) == "sent"
        assert (phone.spent, link.posts[0][1]) == (1, link.posts[1][1])
        link.forgery = {"grid": PACIFIC | {"bbox": [179, -17, -178, -16]}}
        assert (phone.report(poll, [-16.9, 179.1], 2), phone.spent) == ("sent", 2)
        assert phone.report(poll, [-16.1, 179.1], 3) == "over_limit"

    def test_sends_no_location_that_is_astray_or_under_a_bad_config(self, phone, link, make):
        poll, place = make(**STAIRCASE), [-16.5, 179.5]
        calls = [(poll, "3"), (poll, place[::-1]), (make(), place)]
        assert {phone.report(*call) for call in calls} == {"unsafe"}
        huge = PACIFIC | {"rows": 4096}
        for link.forgery in ({"steps": []}, {"steps": [0]}, {"epsilon": -9}, {"grid": huge}):
            assert phone.report(poll, place) == "unsafe"
        assert link.posts == []

    def test_an_unlisted_value_is_not_given_away_by_silence(self, phone, make):
        bare, with_other = make(), make(epsilon=50, other="c")
        phone.limit = 100
        assert [phone.report(bare, "?"), phone.report(with_other, "?")] == ["unlisted", "sent"]
        assert (bare.reports, with_other.counts()) == (1, [[1, 0, 0, 1]])

    @pytest.mark.parametrize("fault", ["lost", 429, 503])
    def test_retries_with_the_same_bits_and_counts_once(self, phone, link, make, fault):
        poll, link.fault = make(rappor=asdict(PAPER)), fault
        assert phone.report(poll, "a") == "retry_later"
        link.fault = None
        assert phone.report(poll, "b", day=0.9) == "sent"
        assert phone.report(poll, "b", day=0.95) == "already_reported"
        assert len(link.posts) > 1
        assert all(post == link.posts[0] for post in link.posts)
        assert (poll.reports, phone.spent) == (1, pytest.approx(PAPER.epsilon))

    def test_gives_a_report_up_once_its_key_has_expired(self, phone, link, make):
        poll, link.fault = make(window_seconds=100 * DAY), 503
        assert phone.report(poll, "a") == "retry_later"
        link.fault = None
        assert phone.report(poll, "a", day=1) == "already_reported"
        assert len(link.posts) == 1

    def test_spends_nothing_when_it_cannot_report(self, phone, make):
        poll = make()
        assert phone.report(poll, "a", report_key="vsr_wrong") == "refused 401"
        poll.owner.collections.update(poll.name, closed=True)
        assert (phone.report(poll, "a"), phone.spent) == ("closed", 0)

    def test_damaged_state_is_an_error_and_not_a_new_allowance(self, phone, link, make):
        phone.state.parent.mkdir()
        phone.state.write_text("damaged " * 100)
        assert phone.report(make(), "a") == "failed"
        assert link.posts == []
