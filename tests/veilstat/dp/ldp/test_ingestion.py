import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import timedelta

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from tests.support.service import Service
from tests.veilstat.dp.ldp.populations import PAPER
from veilstat.core.errors import Forbidden, InvalidRequest, RateLimited, Unauthorized
from veilstat.dp.ldp.schemas import CollectionChange, NewCollection, ReportBatch, TimeRange
from veilstat.dp.ldp.tally import CheckedBatch, check_batch, sum_batches
from veilstat_client import TicketIssuer
from veilstat_client.randomizers import Rappor, instantaneous_response, uniform_draws
from veilstat_server.auth.access import Caller, Role
from veilstat_server.auth.keys import hash_key
from veilstat_server.features.ldp import receipts, registry, tickets, windows
from veilstat_server.features.ldp.db import report_receipts, spent_tickets, tallies
from veilstat_server.features.ldp.ingestion import Delivery, Sender, ingest
from veilstat_server.settings import Settings

SIXTEEN_BITS = asdict(PAPER) | {"k": 16, "m": 2}


@given(st.integers(2, 70), st.booleans(), st.data())
def test_bits_are_summed_with_the_most_significant_first(k, whole_bytes, data):
    reports = data.draw(
        st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2**k - 1)), min_size=1)
    )
    digits = 2 * -(-k // 8) if whole_bytes else -(-k // 4)
    rappor, expected = Rappor(k, 1, 3, 0, 1, 0.5), np.zeros((3, 1 + k), int)
    for cohort, number in reports:
        expected[cohort] += [1, *(number >> bit & 1 for bit in range(k))]
    body = ReportBatch(
        cohorts=[c for c, _ in reports], bits=[f"{n:0{digits}X}" for _, n in reports]
    )
    for copies in (1, 2100):  # many are summed in another way than few
        tally = sum_batches(rappor, [check_batch(rappor, body, 10**5)] * copies)
        assert (tally.counts == copies * expected).all()


@pytest.mark.parametrize("k", [128, 256])
def test_wide_filters_keep_their_first_and_last_bit(make, k):
    poll = make(rappor={"k": k, "m": 1, "f": 0.01})
    assert poll.post({"cohorts": [0], "bits": [f"{2 ** (k - 1) + 2:x}"]}).json() == {"accepted": 1}
    assert poll.counts() == [[1, 0, 1, *[0] * (k - 3), 1]]


@pytest.mark.parametrize(
    ("design", "body", "field"),
    [
        ({"rappor": SIXTEEN_BITS}, {"cohorts": [0, 1], "bits": ["00a4", "a4"]}, "bits.1"),
        ({"rappor": SIXTEEN_BITS}, {"cohorts": [0, 1], "bits": ["a4", "00a4a4"]}, "bits.0"),
        ({"rappor": SIXTEEN_BITS}, {"cohorts": [0, 1], "bits": ["00a4", "a4  "]}, "bits.1"),
        ({"rappor": SIXTEEN_BITS}, {"cohorts": [0, 1], "bits": ["00a4", "0xé4"]}, "bits.1"),
        ({"rappor": SIXTEEN_BITS}, {"cohorts": [0, 2], "bits": ["00a4", "00a4"]}, "cohorts.1"),
        ({"rappor": SIXTEEN_BITS}, {"cohorts": [0], "bits": ["00a4", "00a4"]}, "cohorts"),
        ({"rappor": SIXTEEN_BITS}, {"bits": ["00a4"]}, None),
        ({"mechanism": "oue"}, {"bits": ["07", "08"]}, "bits.1"),
        ({}, {"values": [0, 3]}, "values.1"),
        ({}, {"values": [0, -1]}, "values.1"),
        ({}, {"values": [0, 10**30]}, "values.1"),
        ({}, {"values": [0, True]}, "values.1"),
        ({}, {"values": [0, "a"]}, "values.1"),
        ({}, {"values": [0], "device": "x"}, "device"),
        ({}, {}, None),
    ],
)
def test_one_faulty_report_keeps_its_whole_batch_out(make, design, body, field):
    poll = make(**design)
    reply = poll.post(body)
    assert (reply.status_code, reply.json()["field"], poll.reports) == (422, field, 0)


def test_a_device_sends_a_hundred_reports_and_the_owner_a_hundred_thousand(curator, make):
    poll = make(reports_per_minute=100)
    for key, most in [(poll.key, 100), (curator.key, 100_000)]:
        assert poll.post({"values": [1] * (most + 1)}, key=key).status_code == 413
        assert poll.post({"values": [1] * most}, key=key).json() == {"accepted": most}
    assert poll.counts() == [[100_100, 0, 100_100, 0]]


def test_a_retry_counts_once_whatever_its_body_or_report_key(curator, make):
    poll, retry_key = make(), secrets.token_hex(16)
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(
            lambda _: poll.post({"values": [0, 0]}, retry_key=retry_key), range(8)
        )
    assert [reply.json() for reply in replies] == [{"accepted": 2}] * 8
    new_key = curator.collections.rotate_key(poll.name)["report_key"]
    assert poll.post({"values": [1]}, key=new_key, retry_key=retry_key).json() == {"accepted": 2}
    assert poll.counts() == [[2, 2, 0, 0]]
    assert poll.post({"values": [1]}, key=curator.key, retry_key=retry_key).json() == {
        "accepted": 1
    }
    assert make().post({"values": [1]}, retry_key=retry_key).json() == {"accepted": 1}


def test_a_retry_key_that_devices_could_share_by_chance_is_refused(curator, make):
    poll = make()
    assert "128 random bits" in poll.post({"values": [0]}, retry_key="1").json()["detail"]
    assert poll.post({"values": [0]}, key=curator.key, retry_key="1").status_code == 200


def test_the_rate_limit_says_when_to_come_back_and_can_be_raised(curator, make):
    poll, retry_key = make(reports_per_minute=3), secrets.token_hex(16)
    assert poll.post({"values": [0, 0, 0]}).status_code == 200
    refused = poll.post({"values": [1]}, retry_key=retry_key)
    assert refused.status_code == 429
    assert 1 <= int(refused.headers["Retry-After"]) <= 20
    curator.collections.update(poll.name, reports_per_minute=100)
    assert poll.post({"values": [1]}, retry_key=retry_key).status_code == 200
    assert poll.counts() == [[4, 3, 1, 0]]


def test_only_the_devices_routes_are_open_to_other_origins(curator, make):
    poll, origin = make(), {"Origin": "https://app.example"}
    asking = origin | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type,idempotency-key",
        "Authorization": "",
    }
    for part, allowed in [("reports", "*"), ("config", "*"), ("estimates", None)]:
        reply = curator.http.options(f"{poll.route}/{part}", headers=asking)
        assert reply.headers.get("Access-Control-Allow-Origin") == allowed
        assert reply.is_success == bool(allowed)
    refusal = curator.http.post(f"{poll.route}/reports", json={}, headers=origin)
    assert (refusal.status_code, refusal.headers["Access-Control-Allow-Origin"]) == (422, "*")


def test_a_known_senders_reports_skip_the_route_and_get_the_same_answers(curator, make):
    poll = make(reports_per_minute=3)
    first, second, faulty, _, limited = (poll.post({"values": [v]}) for v in (0, 1, 9, 2, 2))
    assert first.json() == second.json() == {"accepted": 1}
    assert (faulty.json()["field"], limited.status_code) == ("values.0", 429)
    # The route sends this header only to a browser, so it shows which way a request took.
    assert [r.headers.get("Access-Control-Allow-Origin") for r in (first, second, limited)] == [
        None,
        "*",
        "*",
    ]
    assert poll.counts() == [[3, 1, 1, 1]]


def test_a_second_authorization_header_never_becomes_a_key(curator, make):
    poll = make()
    good, junk = (("Authorization", f"Bearer {key}") for key in (poll.key, "vsr_junk"))

    def status(*headers):
        route = f"{poll.route}/reports"
        return curator.http.post(route, json={"values": [0]}, headers=headers).status_code

    assert [status(good, junk), status(junk), status(good), status(junk, good)] == [
        200,
        401,
        200,
        401,
    ]


def test_nothing_of_a_single_report_is_stored_or_logged(service, make):
    poll, retry_key = make(rappor=asdict(PAPER)), secrets.token_hex(16)
    [bits] = instantaneous_response(PAPER, {"bits": ["00"]}, uniform_draws(b"seed"))["bits"]
    logged_before = len(service.log)
    assert poll.post({"cohorts": [3], "bits": [bits]}, retry_key=retry_key).status_code == 200
    kept = b"".join(file.read_bytes() for file in service.data_dir.glob("state.sqlite*"))
    assert poll.name.encode() in kept
    for trace in (bits.encode(), bytes.fromhex(bits), retry_key.encode(), poll.key.encode()):
        assert trace not in kept + service.log.encode()
    assert "add_reports" not in service.log[logged_before:]


@pytest.fixture
def device(database):
    request = NewCollection(name="poll", epsilon=1, values=["a", "b"], reports_per_minute=60)
    with database.write() as connection:
        collection = registry.create(connection, Caller("id", "ana", Role.CURATOR), request)
        key = registry.issue_report_key(connection, collection, timedelta())
    return Sender(collection, hash_key(key), None)


@pytest.fixture
def clock(monkeypatch):
    """A list whose one item is the time that ingestion sees."""
    now = [time.time()]
    monkeypatch.setattr(
        "veilstat_server.features.ldp.ingestion.time", type("Clock", (), {"time": lambda: now[0]})
    )
    return now


def rows(database, table):
    with database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_a_report_that_names_its_window_counts_once_for_as_long_as_it_is_taken(
    database, device, clock
):
    window = device.collection.window_of(clock[0])
    late = Delivery.of_reports(device, ReportBatch(values=[1], window=window), "k" * 32)
    for clock[0] in (window, window + 7.99 * 86_400):
        assert ingest(database, [late]) == [1]
    assert windows.total(database, device.collection, TimeRange()).reports == 1


def test_receipts_expire_after_a_day_and_tallies_do_not_grow(database, device, clock):
    delivery = Delivery(device, CheckedBatch([1]), device.receipt("reports", "k" * 32))
    for hours, counted in [(0, 1), (23.9, 1), (0.2, 2)]:
        clock[0] += 3600 * hours
        assert ingest(database, [delivery, delivery]) == [1, 1]
        assert windows.total(database, device.collection, TimeRange()).reports == counted
    assert ingest(database, [Delivery(device, CheckedBatch([0]), None)] * 50) == [1] * 50
    receipts.forget_expired(database, clock[0])
    assert (rows(database, report_receipts), rows(database, tallies)) == (1, 2)
    clock[0] += 3600 * 24.1
    receipts.forget_expired(database, clock[0])
    assert rows(database, report_receipts) == 0
    with database.write() as connection:
        registry.remove(connection, Settings(), device.collection.id)
    assert rows(database, tallies) == 0


def test_empty_batches_which_no_rate_limits_leave_no_receipts(database, device):
    empty = ReportBatch(values=[])
    flood = [Delivery.of_reports(device, empty, secrets.token_hex(16)) for _ in range(100)]
    assert ingest(database, flood) == [0] * 100
    assert rows(database, report_receipts) == 0


@pytest.mark.parametrize(("slow_by", "late"), [(2, 0), (1, 3), (-1, 2)])
def test_a_ticket_puts_right_a_wrong_clock_and_still_serves_once(
    database, device, clock, slow_by, late
):
    collection, day = device.collection, 86_400
    with database.write() as connection:
        key = registry.issue_ticket_key(connection, collection)
        registry.change(connection, collection, CollectionChange(tickets=True))
    window = collection.window_of(clock[0]) - late * day
    ticket = TicketIssuer("poll", ticket_key=key, secret="s" * 32).ticket("ana", at=window)
    body = ReportBatch(values=[1], window=window - slow_by * day, windows_late=late, ticket=ticket)
    first, second = ingest(database, [Delivery.of_reports(device, body, None)] * 2)
    assert (first, "has been used" in str(second)) == (1, True)
    assert windows.starts(database, collection, TimeRange()) == [window]


def test_a_spent_ticket_is_kept_while_its_window_takes_reports(
    database, device, clock, monkeypatch
):
    collection, window = device.collection, device.collection.window_of(clock[0])
    with database.write() as connection:
        key = registry.issue_ticket_key(connection, collection)
        registry.change(connection, collection, CollectionChange(tickets=True))
    issuer = TicketIssuer("poll", ticket_key=key, secret="s" * 32)

    def send(*users):
        bodies = [
            ReportBatch(values=[1], window=window, ticket=issuer.ticket(user, at=window))
            for user in users
        ]
        outcomes = ingest(database, [Delivery.of_reports(device, one, None) for one in bodies])
        return [outcome if isinstance(outcome, int) else type(outcome) for outcome in outcomes]

    assert send("a", "a", "b") == [1, Forbidden, 1]
    clock[0] = window + 8 * 86_400 - 1
    assert not tickets.forget_some_expired(database, clock[0])
    assert send("a", "c") == [Forbidden, 1]
    clock[0] += 3601
    monkeypatch.setattr(tickets, "_FORGOTTEN_AT_ONCE", 2)
    assert [tickets.forget_some_expired(database, clock[0]) for _ in range(2)] == [True, False]
    assert (rows(database, spent_tickets), send("a")) == (0, [InvalidRequest])


def test_a_drop_is_not_repeated(database, device, clock):
    window, dropped = device.collection.window_of(clock[0]), []
    for drop_id in ("first", "first", "second"):
        ingest(database, [Delivery(device, CheckedBatch([0]), None)])
        with database.write() as connection:
            dropped.append(windows.drop(connection, device.collection.id, window, drop_id))
    assert dropped == [1, 0, 2]


def test_the_allowance_refills_and_an_old_key_expires(database, device, clock):
    def send(*sizes):
        outcomes = ingest(
            database, [Delivery(device, CheckedBatch([0] * size), None) for size in sizes]
        )
        return [outcome if isinstance(outcome, int) else type(outcome) for outcome in outcomes]

    assert send(50, 20, 10, 1) == [50, RateLimited, 10, RateLimited]
    clock[0] += 5
    assert send(5, 1) == [5, RateLimited]
    with database.write() as connection:
        registry.issue_report_key(connection, device.collection, timedelta(days=2))
    clock[0] += 86_400
    assert send(1) == [1]
    clock[0] += 2 * 86_400
    assert send(1) == [Unauthorized]


def test_kill_9_of_two_workers_loses_no_acknowledged_report_and_retries_count_once(tmp_path, make):
    with Service(tmp_path, workers=2, job_workers=0) as service:
        poll, acknowledged, under_way = make(service.admin), [], threading.Event()

        def report_until_killed(_):
            for _ in range(5000):
                retry_key = secrets.token_hex(16)
                try:
                    poll.post({"values": [0, 2]}, retry_key=retry_key).raise_for_status()
                except httpx.TransportError:
                    return retry_key
                acknowledged.append(retry_key)
                if len(acknowledged) > 200:
                    under_way.set()
            raise AssertionError("The service was never killed.")

        with ThreadPoolExecutor(12) as threads:
            in_doubt = threads.map(report_until_killed, range(12))
            assert under_way.wait(60)
            service.kill()
        service.workers = 1
        service.start()
        assert poll.reports >= 2 * len(acknowledged)
        for retry_key in [*in_doubt, *acknowledged[-20:]]:
            assert poll.post({"values": [0, 2]}, retry_key=retry_key).status_code == 200
        sent = len(acknowledged) + 12
        assert poll.counts() == [[2 * sent, sent, 0, sent]]
