"""What every device library must do. `check_other_devices.py` runs it on TypeScript and Kotlin."""

import json
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.veilstat.dp.ldp.first_apps import OS, SDK, first_app, run_app
from tests.veilstat.dp.ldp.populations import PAPER, names
from veilstat_client import Refusal, TicketIssuer
from veilstat_client.device import Device
from veilstat_client.randomizers import Rappor, from_config, instantaneous_response, uniform_draws

DAY = 86_400
NOON = 20_000 * DAY + DAY // 2
PACIFIC = {"bbox": [179, -17, -179, -16], "columns": 4, "rows": 2}
STAIRCASE = {"mechanism": "staircase", "values": None, "grid": PACIFIC}
QUESTIONS = [{"name": "os", "values": ["a", "b"]}, {"name": "plan", "values": ["x", "y", "z"]}]
VECTORS = json.loads((SDK / "vectors.json").read_text())
INFINITY = 1.25e300
"""The relay writes this as 1e999, which is JSON and reads as infinite."""

# For each kind of collection: its design, a value, and forgeries of its config.
HOSTILE = {
    "text": (
        {},
        "a",
        [
            *({"epsilon": one} for one in (-50, 0, 101, INFINITY, "1", True, None)),
            *({"values": one} for one in ([], ["a"], ["a", "a"], "abc", None, {"a": 1, "b": 2})),
            # The double whose bytes are those of the text "word" with its length.
            {"values": ["a", 9.4779881916e-314]},
            *({"values": ["a", one]} for one in (None, ["b"])),
            *({"other": one} for one in ("z", 0, ["a"])),
            *({"mechanism": one} for one in ("plain", None, ["rr"])),
            *({"window_seconds": one} for one in (0, -DAY, 1.5, "60", True, 1e15, None)),
            *({"epoch_seconds": one} for one in (0, 60, DAY + 1, 1e15 * DAY, "86400", None)),
            *({"max_delay_seconds": one} for one in (-1, 0.5, INFINITY, None)),
            *({"closed": one} for one in (0, "no", None)),
            *({"grid": one} for one in ({}, 0, "grid")),
        ],
    ),
    "bits": (
        {"rappor": asdict(PAPER)},
        "a",
        [
            {"rappor": None},
            *(
                {"rappor": asdict(PAPER) | one}
                for one in (
                    {"p": 0, "q": 1, "f": 0},
                    {"p": 0, "f": 0},
                    *({"f": f} for f in (1, 1.5, "0.5", None)),
                    *({"h": h} for h in (-2, 17, True)),
                    {"k": 1e9},
                    {"hash": "crc"},
                )
            ),
        ],
    ),
    "location": (
        STAIRCASE,
        [-16.5, 179.5],
        [
            *({"steps": one} for one in ([], [0], [8], [1.5], [True], "1", None)),
            {"epsilon": -9},
            {"mechanism": "rr", "values": ["5", "outside"]},
            {"mechanism": "square_wave", "bounds": [0, 1], "width": 1},
            *({"grid": PACIFIC | one} for one in ({"rows": 4096}, {"rows": "2"}, {"columns": 0})),
            *(
                {"grid": PACIFIC | {"bbox": one}}
                for one in (
                    [179, -INFINITY, -179, -16],
                    [-INFINITY, -17, 180, -16],
                    [179, -1.7e308, -179, 1.7e308],
                    [179, -17, 179, -16],
                    [179, -17, -179],
                    [179, -17, -179, -16, "more"],
                    [179, "-17", -179, -16],
                )
            ),
        ],
    ),
    "number": (
        {"epsilon": 1, "bounds": [0, 600]},
        42.5,
        [
            *({"bounds": one} for one in ([1, 1], [2, 1], [0], [0, 1, 2], [0, "1"], None)),
            *({"bounds": one} for one in ([-INFINITY, 50], [-1.7e308, 1.7e308], [-0.0, 0.0])),
            *({"width": one} for one in (0, 257, 1.5, None)),
        ],
    ),
    "set": (
        {"most_items": 2},
        ["a"],
        [*({"most_items": one} for one in (0, 4, 1.5, None)), {"values": ["a", "b", 3]}],
    ),
    "pair": (
        {"epsilon": 1, "questions": QUESTIONS},
        ["a", "x"],
        [
            *({"questions": one} for one in ([], QUESTIONS[:1], QUESTIONS * 2, [None, None], 2)),
            {"questions": [QUESTIONS[0], {"values": ["x", 1]}]},
            {"questions": [{"values": names(200)}] * 2},
        ],
    ),
}


def randomize(command):
    randomizer, drawn = from_config(command["config"]), []
    draws = (drawn.append(one) or one for one in uniform_draws(bytes.fromhex(command["seed"])))
    report = instantaneous_response(randomizer, randomizer.respond(command["value"], draws), draws)
    return {"report": report, "draws": len(drawn), "epsilon": randomizer.epsilon}


def perform(command):
    """The Python library's side of the commands that the other libraries' drivers take."""
    if command["command"] == "bloom":
        return Rappor(**command["rappor"]).bloom_bits(command["value"], command["cohort"])
    if command["command"] == "randomize":
        return randomize(command)
    options = {name: command[name] for name in ("state", "max_epsilon", "renewal_seconds")}
    device = Device(command["url"], clock=lambda: command["now"], **options)
    if command["command"] == "spent":
        time.sleep(command["after"])
        spent = device.epsilon_spent
        Path(command["then_create"]).touch()
        return spent
    kind, value = command["kind"], command["value"]
    report = getattr(device, f"report_{kind}", device.report)
    try:
        outcome = report(
            command["collection"],
            *(value if kind in ("pair", "location") else [value]),
            report_key=command["report_key"],
            ticket=command.get("ticket"),
        )
    except Refusal as refusal:
        return {"outcome": f"refused {refusal.status}"}
    except ValueError:
        return {"outcome": "unsafe"}
    except sqlite3.DatabaseError:
        return {"outcome": "failed"}
    return {"outcome": outcome, "spent": device.epsilon_spent, "ever": device.epsilon_spent_ever}


@pytest.fixture
def library():
    """Takes commands, runs them at the same time, and keeps nothing in memory between calls."""
    with ThreadPoolExecutor(4) as threads:

        def run(commands):
            return list(threads.map(perform, commands))

        run.language = "python"
        yield run


class Relay(BaseHTTPRequestHandler):
    """Stands between a device and the service, to see what is sent and to lose or forge replies."""

    def relay(self):
        link = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        link.headers |= {name.lower() for name in self.headers}
        link.before_reply()
        if link.offline:
            return None
        if page := link.pages.get(self.command):
            return self.reply(*page)
        headers = {
            h: self.headers[h] for h in ("Authorization", "Idempotency-Key") if h in self.headers
        }
        if self.command == "GET":
            reply = link.http.get(self.path, headers=headers)
            content = json.dumps(reply.json() | link.forgery).replace(str(INFINITY), "1e999")
            return self.reply(reply.status_code, content.encode())
        link.posts.append((headers["Idempotency-Key"], body))
        if body.get("ticket") == "spoilt":
            return self.reply(403, b"")
        report = {name: part for name, part in body.items() if name != "ticket"}
        reply = link.http.post(self.path, json=report, headers=headers)
        return (
            None
            if link.fault == "lost"
            else self.reply(link.fault or reply.status_code, reply.content)
        )

    do_GET = do_POST = relay  # noqa: N815

    def reply(self, status, content):
        """In two chunks, as a proxy may."""
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Connection", "close")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        chunks = [*filter(None, (content[:20], content[20:])), b""]
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))

    protocol_version = "HTTP/1.1"

    def handle(self):
        self.handle_one_request()

    def log_message(self, *_):
        pass


class Link(ThreadingHTTPServer):
    offline, fault = False, None

    def __init__(self, http):
        super().__init__(("127.0.0.1", 0), Relay)
        self.http, self.posts, self.headers, self.forgery, self.pages = http, [], set(), {}, {}

    def before_reply(self):
        pass

    def sent(self, field):
        return [body.get(field) for _, body in self.posts]


@pytest.fixture
def link(curator):
    with Link(curator.http) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Phone:
    def __init__(self, library, url, state):
        self.library, self.url, self.state = library, url, state
        self.limit, self.renewal, self.start, self.spent, self.ever = 10, None, NOON, None, None

    def command(self, poll, value, day=0, **changes):
        app = {"url": self.url, "state": str(self.state)}
        app |= {"max_epsilon": self.limit, "renewal_seconds": self.renewal}
        kinds = {"grid": "location", "most_items": "set", "questions": "pair"}
        kind = next((kind for field, kind in kinds.items() if poll.config[field]), None)
        call = {"collection": poll.name, "report_key": poll.key, "value": value, "kind": kind}
        return {"command": "report", "now": self.start + round(day * DAY)} | app | call | changes

    def report(self, *arguments, **changes):
        [result] = self.library([self.command(*arguments, **changes)])
        self.spent, self.ever = result.get("spent"), result.get("ever")
        return result["outcome"]

    def daily(self, poll, values, first_day=0):
        return [self.report(poll, value, day) for day, value in enumerate(values, first_day)]


@pytest.fixture
def phone(library, link, tmp_path):
    return Phone(library, f"http://127.0.0.1:{link.server_port}/", tmp_path / "app" / "state")


def write_old_state(phone, name, secret):
    """As version 0.1.0 left it: two values paid for, and today's report not yet confirmed."""
    body, key, day = '{"values":[2]}', "0f" * 16, NOON // DAY
    phone.state.parent.mkdir()
    if phone.library.language == "typescript":
        unsent = {"report": json.loads(body), "key": key, "made": NOON}
        slot = {"windowSeconds": DAY, "window": day, "unsent": unsent}
        responses = {tag: {"reports": 3, "epsilon": 1.5} for tag in ("aa", "bb")}
        state = {
            "secret": secret,
            "responses": responses,
            "slots": {f"/v1/collections/{name}": slot},
        }
        phone.state.write_text(json.dumps(state))
    elif phone.library.language == "kotlin":
        lines = [f"secret={secret}", "response.aa=3 1.5", "response.bb=3 1.5", f"last.cc=bb {body}"]
        lines.append(f"slot.{name}={DAY} {day} {body} {key} {NOON}")
        phone.state.write_text("\n".join(lines).replace(":", r"\:"))
    else:
        with closing(sqlite3.connect(phone.state)) as old:
            old.executescript(f"""
                CREATE TABLE device (secret BLOB);
                CREATE TABLE responses (tag TEXT PRIMARY KEY, reports INTEGER, epsilon REAL);
                CREATE TABLE last (scope TEXT PRIMARY KEY, tag TEXT, body TEXT);
                CREATE TABLE windows (collection TEXT PRIMARY KEY, seconds INTEGER, number INTEGER);
                CREATE TABLE unsent (collection TEXT PRIMARY KEY, body TEXT, key TEXT, made REAL);
                INSERT INTO device VALUES ('{secret}');
                INSERT INTO responses VALUES ('aa', 3, 1.5), ('bb', 3, 1.5);
                INSERT INTO windows VALUES ('{name}', {DAY}, {day});
                INSERT INTO unsent VALUES ('{name}', '{body}', '{key}', {NOON});
            """)
    return key


def test_the_python_librarys_first_app_reports(service, make, tmp_path):
    poll = make(**OS)
    command = [sys.executable, "-c", first_app("python", "python", poll.name)]
    assert (run_app(command, poll, service.url, tmp_path), poll.reports) == ("sent", 1)


class TestDevice:
    def test_matches_the_shared_vectors(self, library):
        results = library([vector | {"command": "randomize"} for vector in VECTORS])
        for vector, result in zip(VECTORS, results, strict=True):
            assert (result["report"], result["draws"]) == (vector["report"], vector["draws"])
            assert result["epsilon"] == pytest.approx(vector["epsilon"])

    def test_draws_as_often_for_every_value_whether_or_not_it_lies(self, library):
        commands = [
            v | {"command": "randomize", "seed": f"{n:02}"} for v in VECTORS for n in range(4)
        ]
        counts = {}
        for command, result in zip(commands, library(commands), strict=True):
            counts.setdefault(json.dumps(command["config"]), set()).add(result["draws"])
        assert {len(draws) for draws in counts.values()} == {1}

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
        "design", [{"mechanism": "oue", "values": names(200)}, {"epsilon": 1, "rappor": {}}]
    )
    def test_an_epoch_has_one_draw_and_one_charge_whatever_the_values(
        self, phone, link, make, design
    ):
        poll, spent = make(epoch_seconds=2 * DAY, **design), []
        for day, value in enumerate(["v1", "v2", "v2", "v2", "v2"]):
            assert phone.report(poll, value, day) == "sent"
            spent.append(phone.spent)
        bits, keys = link.sent("bits"), {key for key, _ in link.posts}
        assert bits[0] == bits[1] != bits[2] == bits[3] != bits[4]
        assert spent == pytest.approx([1, 1, 2, 2, 3])
        assert [len(bytes.fromhex(key)) for key in keys] == [16] * 5

    def test_an_epoch_keeps_its_first_value(self, phone, link, make):
        poll, phone.limit = make(epsilon=50, epoch_seconds=2 * DAY), 100
        assert phone.daily(poll, "abca") == ["sent"] * 4
        assert link.sent("values") == [[0], [0], [2], [2]]

    def test_staying_away_from_a_clinic_does_not_show_as_an_unchanged_report(
        self, phone, link, make
    ):
        clinic = {"bbox": [13.4, 52.5, 13.401, 52.501], "columns": 20, "rows": 10}
        poll = make(mechanism="oue", values=None, epsilon=0.01, grid=clinic)
        assert phone.daily(poll, [[52.4, 13.3]] * 2) == ["sent"] * 2
        assert link.sent("bits")[0] != link.sent("bits")[1]
        assert phone.spent == pytest.approx(0.02)

    def test_rappor_sends_fresh_bits_and_spends_up_to_its_lifetime_epsilon(self, phone, link, make):
        poll, spent = make(rappor=asdict(PAPER), epoch_seconds=100 * DAY), []
        for day in range(6):
            assert phone.report(poll, "a secret site", day) == "sent"
            spent.append(phone.spent)
        assert spent == pytest.approx([1.0743, 2.1486, 3.2229, 4.2971, 4.3944, 4.3944], abs=1e-4)
        assert len({bits for (bits,) in link.sent("bits")}) == 6
        assert len({cohort for (cohort,) in link.sent("cohorts")}) == 1
        assert b"secret site" not in phone.state.read_bytes()
        assert phone.state.stat().st_mode & 0o077 == 0

    def test_the_limit_holds_over_collections_and_configs(self, phone, link, make):
        first, second = (make(epsilon=0.1, epoch_seconds=100 * DAY) for _ in range(2))
        phone.limit = 0.3
        assert [phone.report(first, "a"), phone.report(second, "a")] == ["sent", "sent"]
        link.forgery = {"values": ["b", "a", "c"]}
        assert [phone.report(first, "a", 1), phone.report(second, "a", 1)] == ["sent", "over_limit"]
        assert phone.report(first, "c", 2) == "sent"
        assert (len(link.posts), phone.spent) == (4, pytest.approx(0.3))

    @pytest.mark.parametrize("values", ["aaaa", "abca"])
    def test_at_its_limit_it_is_silent_whatever_its_values(self, phone, link, make, values):
        poll, phone.limit = make(epsilon=50), 100
        assert phone.daily(poll, values) == ["sent", "sent", "over_limit", "over_limit"]
        assert link.sent("values") == [["abc".index(value)] for value in values[:2]]
        assert (phone.report(poll, "a", day=5000), phone.spent) == ("over_limit", 100)

    def test_the_limit_is_renewed_by_the_devices_clock_alone(self, phone, link, make):
        poll, phone.limit, phone.renewal = make(), 2, 4 * DAY
        assert phone.daily(poll, "aaaaa") == ["sent", "sent", "over_limit", "over_limit", "sent"]
        assert (phone.spent, phone.ever) == (1, 3)
        link.forgery = {"window_seconds": 60, "epoch_seconds": 60}
        assert [phone.report(poll, "a", day) for day in (5, 5.1)] == ["sent", "over_limit"]
        assert {phone.report(poll, "a", day) for day in (-40, 3, 7.4)} == {"over_limit"}
        phone.renewal = None
        assert (phone.report(poll, "a", 40), phone.spent) == ("over_limit", 4)

    def test_works_out_epsilon_for_itself(self, phone, link, make):
        link.forgery = {"rappor": asdict(PAPER) | {"p": 0, "q": 1, "f": 0.01}, "epsilon": 0.1}
        assert phone.report(make(rappor=asdict(PAPER)), "a") == "over_limit"
        assert link.posts == []

    @pytest.mark.parametrize(("design", "value", "forgeries"), HOSTILE.values(), ids=HOSTILE)
    def test_refuses_a_hostile_config(self, phone, link, make, design, value, forgeries):
        poll = make(**design)
        for link.forgery in forgeries:
            assert phone.report(poll, value) == "unsafe", link.forgery
        link.forgery = {}
        assert phone.report(poll, value) == "sent"
        assert (len(link.posts), phone.spent) == (1, pytest.approx(poll.config["epsilon"]))

    def test_an_endless_box_is_refused_inside_it_and_outside(self, phone, link, make):
        poll, link.forgery = make(**STAIRCASE), {"grid": PACIFIC | {"bbox": [0, -INFINITY, 9, 9]}}
        assert phone.daily(poll, [[5, 5], [50, 5], [5, 50]]) == ["unsafe"] * 3

    @pytest.mark.parametrize("mechanism", ["staircase", "rr"])
    def test_finds_the_cell_across_the_antimeridian(self, phone, link, make, mechanism):
        poll, phone.limit = make(**STAIRCASE | {"mechanism": mechanism, "epsilon": 50}), 500
        places = [[-17, 179], [-16.2, -179.9], [-16, 181], [-16.5, 0], [10, 179.5]]
        assert set(phone.daily(poll, places)) == {"sent"}
        assert link.sent("values") == [[0], [6], [7], [8], [8]]

    def test_sends_no_value_of_the_wrong_kind(self, phone, link, make):
        places, numbers, texts = make(**STAIRCASE), make(epsilon=1, bounds=[0, 9]), make()
        outcomes = [
            phone.report(places, "3", kind=None),
            phone.report(places, [179.5, -16.5]),
            phone.report(numbers, "3"),
            phone.report(texts, 3),
            *(phone.report(texts, ["a", "b"], kind=kind) for kind in ("set", "pair")),
            phone.report(texts, [1, 2], kind="location"),
        ]
        assert (set(outcomes), link.posts) == ({"unsafe"}, [])

    def test_reports_numbers_sets_and_pairs(self, phone, link, make):
        phone.limit = 1000
        numbers, sets = make(epsilon=50, bounds=[-8, 504]), make(epsilon=50, most_items=2)
        assert phone.daily(numbers, [42, -100.5, 1e9]) == ["sent"] * 3
        assert (
            phone.daily(sets, [[], ["a", "c", "a"], ["?"], [*"abc"]])
            == ["sent"] * 2 + ["unlisted"] * 2
        )
        pairs = make(epsilon=50, questions=QUESTIONS)
        assert phone.daily(pairs, [["b", "y"], ["a", "?"]]) == ["sent", "unlisted"]
        sent = [position for (position,) in link.sent("values")]
        allowed = [[25], [0], [256], [3], [0, 2], [3], [0, 1, 2], [4], [0, 1, 2]]
        assert all(position in some for position, some in zip(sent, allowed, strict=True))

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
        assert phone.report(poll, "b", day=0.4) == "sent"
        assert phone.report(poll, "b", day=0.45) == "already_reported"
        assert link.posts == link.posts[:1] * 2
        assert (poll.reports, phone.spent) == (1, pytest.approx(PAPER.epsilon))

    @pytest.mark.parametrize("clock_error_days", [0, -900, 900])
    def test_days_offline_are_sent_later_for_their_own_days(
        self, phone, link, make, clock_error_days
    ):
        # Windows of 100 days: one ends during the test less than once in a million runs.
        window = 100 * DAY
        poll = make(epsilon=50, window_seconds=window, max_delay_seconds=3 * window)
        present = int(time.time()) // window * window
        phone.limit, phone.start = 250, present + clock_error_days * DAY
        assert phone.report(poll, "a", -400) == "sent"  # too long ago, so taken for a wrong clock
        link.offline = True
        outcomes = [
            phone.report(poll, value, day) for value, day in (("b", -300), ("c", -200), ("b", -100))
        ]
        link.offline = False
        assert [*outcomes, phone.report(poll, "a")] == ["retry_later"] * 3 + ["sent"]
        points = poll.owner.collections.series(poll.name)["points"]
        assert [datetime.fromisoformat(p["start"]).timestamp() for p in points] == [
            present + late * window for late in range(-3, 1)
        ]
        assert [max(p["estimates"], key=lambda e: e["share"])["value"] for p in points] == [*"bcba"]
        assert (poll.reports, phone.spent) == (5, 250)

    def test_gives_a_report_up_after_the_stated_delay(self, phone, link, make):
        poll = make(max_delay_seconds=2 * DAY)
        assert phone.report(poll, "a") == "sent"
        link.offline = True
        assert phone.daily(poll, "aaa", 1) == ["retry_later"] * 3
        link.offline = False
        assert phone.report(poll, "a", 4) == "sent"
        assert link.sent("windows_late") == [0, 2, 1, 0]

    def test_gives_up_reports_that_were_made_under_another_config(self, phone, link, make):
        poll, link.fault = make(), 503
        assert phone.report(poll, "a") == "retry_later"
        link.fault, link.forgery = None, {"values": ["c", "b", "a"]}
        assert phone.report(poll, "a", 1) == "sent"
        assert link.sent("windows_late") == [0, 0]

    def test_a_ticket_waits_with_its_report_and_a_refused_one_blocks_nothing(
        self, phone, link, make
    ):
        poll = make()
        assert phone.report(poll, "a") == "sent"
        link.offline = True
        for day, ticket in enumerate(["spoilt", "second"], 1):
            assert phone.report(poll, "a", day, ticket=ticket) == "retry_later"
        link.offline = False
        assert phone.report(poll, "a", 3, ticket="spoilt") == "refused 403"
        assert phone.report(poll, "a", 3, ticket="third") == "sent"
        assert "ticket" not in link.posts[0][1]
        assert link.sent("ticket")[1:] == ["spoilt", "second", "spoilt", "third"]
        assert (poll.reports, phone.spent) == (3, 4)

    def test_the_service_takes_each_ticket_once(self, phone, make, service, tmp_path):
        poll, phone.url, phone.start = make(tickets=True), service.url, int(time.time())
        issuer = TicketIssuer(poll.name, ticket_key=poll.config["ticket_key"], secret="s" * 32)
        first, second = (issuer.ticket(user, at=phone.start) for user in ("ana", "ben"))
        assert phone.report(poll, "a", ticket=first) == "sent"
        phone.state = tmp_path / "another"
        outcomes = [phone.report(poll, "a", ticket=one) for one in (None, first, second)]
        assert outcomes == ["refused 403", "refused 403", "sent"]
        assert (poll.reports, phone.spent) == (2, 1)

    @pytest.mark.parametrize("method", ["GET", "POST"])
    def test_a_maintenance_page_or_a_redirect_means_retry_later(self, phone, link, make, method):
        poll = make()
        pages = [b"<html>Back soon</html>", b"", b'{"status": "down"}', b"null", b"[" * 100_000]
        for link.pages[method] in [(302, b""), *((200, page) for page in pages)]:
            assert phone.report(poll, "a") == "retry_later"
        link.pages.clear()
        assert (phone.report(poll, "a"), poll.reports, phone.spent) == ("sent", 1, 1)

    def test_sends_none_of_the_apps_cookies(self, phone, link, make):
        assert phone.report(make(), "a") == "sent"
        assert "authorization" in link.headers
        assert not {"cookie", "referer"} & link.headers

    def test_its_spending_can_be_read_during_a_report(self, phone, link, make, tmp_path):
        poll, was_read, seen = make(), tmp_path / "read", []

        def wait_for_the_reader():
            deadline = time.monotonic() + 20
            while not was_read.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            seen.append(was_read.exists())

        link.before_reply, report = wait_for_the_reader, phone.command(poll, "a")
        read = report | {"command": "spent", "after": 0.2, "then_create": str(was_read)}
        assert phone.library([report, read])[1] == 0
        assert seen == [True, True]

    def test_opens_the_state_of_the_first_release(self, phone, link, make):
        poll, phone.limit, secret = make(), 4, "5ec2e7" * 10
        key = write_old_state(phone, poll.name, secret)
        assert (phone.report(poll, "a"), phone.spent) == ("sent", 3)
        assert (link.posts[0][0], link.sent("values")) == (key, [[2]])
        assert phone.daily(poll, "aaa") == ["already_reported", "sent", "over_limit"]
        assert secret.encode() not in phone.state.read_bytes()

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
