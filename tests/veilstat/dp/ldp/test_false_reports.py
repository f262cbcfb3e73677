"""Implausible reports, tickets, each address's rate, robust intervals, and dropping a window."""

import hashlib
import hmac
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.stats import binom

from tests.support.service import Service
from tests.veilstat.dp.ldp.populations import (
    PAPER,
    dictionary_tally,
    names,
    one_time_rappor,
    rappor_tally,
    wave_tally,
)
from veilstat.core.errors import RateLimited
from veilstat.dp.ldp.candidates import hash_candidates
from veilstat.dp.ldp.decoding import RapporDecoder, decode_dictionary, decode_question
from veilstat.dp.ldp.numbers import decode_numbers
from veilstat.dp.ldp.plausibility import plausible_ones
from veilstat.dp.ldp.simulation import SimulatedDevices, zipf_shares
from veilstat.dp.ldp.tally import Tally, shape
from veilstat_client import InvalidRequest, NotFound, TicketIssuer
from veilstat_client.randomizers import (
    Choices,
    Dictionary,
    ItemSet,
    Pair,
    Rappor,
    SquareWave,
    from_config,
    instantaneous_response,
    uniform_draws,
)
from veilstat_server.features.ldp.rate_limits import AddressLimiter

DAY = 86_400
WINDOW = int(time.time()) // DAY * DAY - DAY  # yesterday's, which takes reports for a week
SECRET = "the back end's own secret, kept there"
ONE = {"values": [0], "window": WINDOW}


class TestPlausibility:
    @pytest.mark.parametrize(
        ("randomizer", "touched"),
        [
            (PAPER, 2),
            (Rappor(4096, 16, 1, 0.9, 0.1, 0.01), 16),
            (Rappor(256, 1, 1, 0, 1, 1e-9), 1),
            (Rappor(2, 4, 1, 0, 1, 0.5), 2),
            (Dictionary("oue", 0.001, names(20_000)), 1),
            (Dictionary("oue", 100, names(3)), 1),
            (ItemSet("set_oue", 2, names(500), None, 20), 20),
        ],
    )
    def test_an_honest_report_is_refused_less_than_once_in_a_billion(self, randomizer, touched):
        noise = binom(shape(randomizer)[1] - touched, randomizer.rates[0])
        plausible = plausible_ones(randomizer)
        assert noise.cdf(plausible[0] - 1) + noise.sf(plausible[-1] - touched) <= 1e-9
        assert min(noise.cdf(plausible[0]), noise.sf(plausible[-1] - touched - 1)) > 4e-10

    @pytest.mark.parametrize(
        ("design", "value"),
        [
            ({"rappor": asdict(PAPER)}, "a"),
            ({"mechanism": "oue", "epsilon": 30, "values": names(128)}, "v1"),
            ({"mechanism": "oue", "values": names(128), "most_items": 3}, names(9)),
            (
                {
                    "epsilon": 1,
                    "questions": [{"name": f"{n}", "values": names(n)} for n in (8, 16)],
                },
                ("v1", "v2"),
            ),
        ],
    )
    def test_a_devices_reports_pass_and_all_bits_set_does_not(self, curator, make, design, value):
        poll, draws = make(**design), uniform_draws(b"seed")
        randomizer = from_config(poll.config)
        made = [
            instantaneous_response(randomizer, randomizer.respond(value, draws), draws)
            for _ in range(100)
        ]
        batch = {field: [one[field][0] for one in made] for field in made[0]}
        assert poll.post(batch).json() == {"accepted": 100}
        batch["bits"][7] = "ff" * 16
        refusal = poll.post(batch)
        assert (refusal.status_code, refusal.json()["field"], poll.reports) == (422, "bits.7", 100)
        assert poll.post(batch, key=curator.key).status_code == 200


def issuer_for(poll, key=None):
    return TicketIssuer(poll.name, ticket_key=key or poll.config["ticket_key"], secret=SECRET)


def with_ticket(issuer, user, at=WINDOW):
    return ONE | {"ticket": issuer.ticket(user, at=at)}


class TestTickets:
    def test_one_is_good_for_one_report_and_its_retries(self, make):
        poll, retry_key = make(tickets=True), secrets.token_hex(16)
        first, second = (with_ticket(issuer_for(poll), user) for user in ("ana", "ben"))
        with ThreadPoolExecutor(8) as threads:
            statuses = sorted(reply.status_code for reply in threads.map(poll.post, [first] * 8))
        assert statuses == [200] + [403] * 7
        assert poll.post(second | {"values": [0, 0]}).status_code == 422
        assert [poll.post(second, retry_key=retry_key).status_code for _ in range(2)] == [200] * 2
        assert poll.post(with_ticket(issuer_for(poll), "ben", WINDOW + 5)).status_code == 403
        assert poll.reports == 2

    def test_a_bad_one_says_why_and_uses_none_of_the_others_allowance(self, curator, make):
        poll, other = make(tickets=True, reports_per_minute=1), make(tickets=True)
        good = issuer_for(poll).ticket("ana", at=WINDOW)
        earlier = issuer_for(poll).ticket("ana", at=WINDOW - 1)
        for ticket, reason in [
            (None, "only with a ticket"),
            ("", "not signed"),
            ("é.\0.", "not signed"),
            (issuer_for(other).ticket("ana", at=WINDOW), "not signed"),
            (earlier.replace(str(WINDOW - DAY), str(WINDOW)), "not signed"),
            (earlier, "not for the report's window"),
        ]:
            refusal = poll.post(ONE | {"ticket": ticket})
            assert (refusal.status_code, refusal.json()["field"]) == (403, "ticket")
            assert reason in refusal.json()["detail"]
        headers = {"Authorization": f"Bearer {poll.key}", "Content-Type": "application/json"}
        broken = rb'{"values": [0], "ticket": "\ud800."}'
        reply = curator.http.post(f"{poll.route}/reports", content=broken, headers=headers)
        assert reply.status_code == 422
        assert poll.post(ONE | {"ticket": good}).status_code == 200
        assert poll.post(ONE, key=curator.key).status_code == 200

    def test_a_report_that_is_over_the_rate_keeps_its_ticket(self, curator, make):
        poll = make(tickets=True, reports_per_minute=1)
        first, second = (with_ticket(issuer_for(poll), user) for user in ("ana", "ben"))
        assert [poll.post(one).status_code for one in (first, second)] == [200, 429]
        curator.collections.update(poll.name, reports_per_minute=9)
        assert poll.post(second).status_code == 200

    def test_they_can_be_turned_on_later_and_a_new_key_gives_no_second_report(self, curator, make):
        poll, collections = make(), curator.collections
        assert poll.post(ONE | {"ticket": "ignored"}).status_code == 200
        with pytest.raises(InvalidRequest, match="no ticket key"):
            collections.update(poll.name, tickets=True)
        old = issuer_for(poll, collections.rotate_ticket_key(poll.name))
        assert collections.update(poll.name, tickets=True)["tickets"]
        assert [poll.post(one).status_code for one in (ONE, with_ticket(old, "ana"))] == [403, 200]
        new = issuer_for(poll, key := collections.rotate_ticket_key(poll.name))
        attempts = [with_ticket(old, "ben"), with_ticket(new, "ana"), with_ticket(new, "ben")]
        assert [poll.post(one).status_code for one in attempts] == [403, 403, 200]
        assert key not in str([collections.get(poll.name), collections.config(poll.name)])

    def test_any_back_end_can_make_one_as_the_manual_says(self, make):
        poll = make(tickets=True)

        def sign(key, text):
            return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()

        signed = f"{WINDOW}." + sign(SECRET, f"{poll.name}.{WINDOW}.zoë")
        ticket = f"{signed}." + sign(poll.config["ticket_key"], signed)
        assert ticket == issuer_for(poll).ticket("zoë", at=WINDOW + DAY - 0.5)
        assert poll.post(ONE | {"ticket": ticket}).status_code == 200

    @pytest.mark.parametrize("secret", ["short", "k" * 40])
    def test_the_issuer_wants_a_secret_that_the_service_lacks(self, secret):
        with pytest.raises(ValueError, match="only the back end"):
            TicketIssuer("poll", ticket_key="k" * 40, secret=secret)


@pytest.fixture(scope="module")
def replica(service, tmp_path_factory):
    """A second server on the same state, which starts later and is behind one proxy."""
    folder = tmp_path_factory.mktemp("replica")
    with Service(folder, data_dir=service.data_dir, job_workers=0, proxy_hops=1) as running:
        yield running


def post_from(server, poll, address, body=ONE):
    headers = {"Authorization": f"Bearer {poll.key}", "X-Forwarded-For": address}
    return server.admin.http.post(f"{poll.route}/reports", json=body, headers=headers)


def traces(*servers):
    state = b"".join(file.read_bytes() for file in servers[0].data_dir.glob("state.sqlite*"))
    return state + "".join(s.log + s.admin.http.get("/v1/metrics").text for s in servers).encode()


class TestBehindAProxy:
    def test_tickets_hold_across_replicas_and_are_not_kept(self, service, replica, make):
        poll = make(tickets=True, address_reports_per_minute=1)
        bodies = [with_ticket(issuer_for(poll), f"user-{n}@example.org") for n in range(3)]
        assert poll.post(bodies[0]).status_code == 200
        statuses = [post_from(replica, poll, "192.0.2.1", one).status_code for one in bodies]
        assert statuses == [403, 200, 200]
        kept = traces(service, replica)
        assert poll.name.encode() in kept
        for part in (part for one in bodies for part in one["ticket"].split(".")[1:]):
            assert part.encode() not in kept
            assert bytes.fromhex(part)[:16] not in kept

    def test_one_address_cannot_use_up_the_others_share(self, service, replica, make):
        poll = make(reports_per_minute=2, address_reports_per_minute=1)
        # The proxy adds the last address. The sender wrote the first.
        flood = [post_from(replica, poll, f"192.0.2.{n}, 198.51.100.77") for n in range(4)]
        assert [reply.status_code for reply in flood] == [200, 429, 429, 429]
        assert 1 <= int(flood[-1].headers["Retry-After"]) <= 60
        assert post_from(replica, poll, "198.51.100.78").status_code == 200
        assert post_from(replica, make(), "198.51.100.77", {"values": [0] * 100}).is_success
        assert b"198.51.100" not in traces(service, replica) + flood[-1].content

    def test_without_the_setting_a_proxy_is_not_taken_for_one_sender(self, service, make):
        poll = make(address_reports_per_minute=1)
        assert [post_from(service, poll, "192.0.2.1").status_code for _ in range(2)] == [200] * 2


class TestAddresses:
    @pytest.mark.parametrize(
        ("hops", "first", "second", "are_one"),
        [
            (0, ["192.0.2.1"], ["192.0.2.2"], True),
            (1, ["192.0.2.1"], ["192.0.2.2"], False),
            (1, ["192.0.2.9", "192.0.2.1:443"], ["::ffff:192.0.2.1"], True),
            (1, ["2001:db8:0:100::1"], ["[2001:db8:0:1ff::2]:443"], True),
            (1, ["2001:db8:0:100::1"], ["2001:db8:0:200::1"], False),
            (1, ["unknown"], ["\xff\0"], True),
            (1, [], ["127.0.0.1"], True),
            (2, ["192.0.2.8, 192.0.2.1, 192.0.2.5"], ["192.0.2.1", "192.0.2.6"], True),
            (2, ["192.0.2.1"], ["192.0.2.2"], True),
        ],
    )
    def test_who_counts_as_one_sender(self, hops, first, second, are_one):
        limiter = AddressLimiter(hops)

        def pseudonym(values):
            headers = [(b"x-forwarded-for", value.encode("latin-1")) for value in values]
            return limiter.pseudonym({"headers": headers, "client": ("127.0.0.1", 1)})

        assert (pseudonym(first) == pseudonym(second)) == are_one

    def test_the_allowance_refills_and_is_not_forgotten_early(self):
        limiter = AddressLimiter(0)
        limiter.use("poll", b"one", 1000, 1, 60)
        limiter.use("poll", b"one", 1059, 60, 60)
        limiter.forget_idle(1061)
        with pytest.raises(RateLimited):
            limiter.use("poll", b"one", 1061, 3, 60)
        limiter.use("poll", b"one", 1061, 2, 60)


HONEST, FALSE = 20_000, 1000


def with_false(tally, positions, cohort=0):
    """Each of the false reports sets those positions."""
    counts = tally.counts.copy()
    counts[cohort, [0, *(1 + np.array(positions, int))]] += FALSE
    return Tally(counts)


def holds(decoded, shares):
    return (decoded.robust[0] <= shares) & (shares <= decoded.robust[1])


class TestRobustIntervals:
    """Tallies are drawn from seeds. The false reports push an estimate as far as they can."""

    @pytest.mark.parametrize(("mechanism", "down"), [("rr", [1]), ("oue", [1, 2])])
    def test_a_dictionarys_hold_and_are_no_wider_than_needed(self, mechanism, down):
        dictionary, random = Dictionary(mechanism, 1, names(3)), np.random.default_rng(0)
        for end, positions in enumerate([[0], down]):
            tallies = (
                with_false(dictionary_tally(dictionary, [0.4, 0.6, 0], HONEST, random), positions)
                for _ in range(40)
            )
            results = [decode_dictionary(dictionary, one, 1, FALSE) for one in tallies]
            assert np.mean([one.low[0] <= 0.4 <= one.high[0] for one in results]) < 0.5
            assert np.mean([holds(one, 0.4)[0] for one in results]) >= 0.9
            assert np.mean([one.robust[end][0] for one in results]) == pytest.approx(0.4, abs=0.04)

    @pytest.mark.parametrize(("mechanism", "up"), [("rr", [0]), ("oue", [0, 1, 2])])
    def test_a_questions_hold(self, mechanism, up):
        pair, random = (
            Pair(mechanism, 2, (Choices(names(2)), Choices(names(3)))),
            np.random.default_rng(0),
        )
        tally = dictionary_tally(pair.dictionary, np.full(6, 1 / 6), HONEST, random)
        decoded = decode_question(pair, 0, with_false(tally, up), 1, FALSE)
        assert 0.35 < decoded.robust[0][0] < 0.5 < decoded.low[0]

    @pytest.mark.parametrize("cohorts", [1, 16])
    @pytest.mark.parametrize("rappor", [one_time_rappor(2), one_time_rappor(4, k=32)])
    def test_rappors_hold(self, rappor, cohorts):
        values, shares = names(11), np.append(zipf_shares(10), 0)
        tally = rappor_tally(rappor, values, shares, 10 * HONEST, np.random.default_rng(0))
        for cohort in range(cohorts):
            tally = with_false(tally, rappor.bloom_bits(values[-1], cohort), cohort)
        decoder = RapporDecoder(rappor, hash_candidates(rappor, values))
        decoded = decoder.decode(tally, 1, cohorts * FALSE)
        assert holds(decoded, shares).all()
        assert decoded.low[-1] > 0 if cohorts > 1 else decoded.robust[1][-1] < 0.2

    @pytest.mark.parametrize("position", [0, 383])
    def test_those_of_numbers_hold(self, position):
        wave, random = SquareWave(2, (0, 600), 128), np.random.default_rng(0)
        numbers = np.linspace(100, 500, 401)
        tally = with_false(wave_tally(wave, numbers, HONEST, random), [position])
        mean, [median] = decode_numbers(wave, tally, [0.5], 1, FALSE)
        assert not mean.low <= 300 <= mean.high
        assert 200 < mean.robust_low <= 300 <= mean.robust_high < 400
        assert median.robust_low < median.low <= median.high < median.robust_high
        assert median.robust_low <= 300 <= median.robust_high

    @pytest.mark.parametrize(
        ("design", "candidates"),
        [
            ({"most_items": 2}, None),
            ({"epsilon": 1, "bounds": [0, 1]}, None),
            ({"epsilon": 1, "rappor": {"k": 8, "m": 2}}, ["a", "b"]),
        ],
    )
    def test_with_nothing_honest_they_say_nothing(self, make, design, candidates):
        poll = make(**design)
        for _ in range(2):
            result = poll.owner.collections.estimates(
                poll.name, candidates=candidates, false_reports=100
            )
            rows = result["estimates"] or [result["mean"], *result["quantiles"]]
            assert {(row["robust_low"], row["robust_high"]) for row in rows} == {(0, 1)}
            [batch] = SimulatedDevices(from_config(poll.config), ["0", "1"], 0).batches(100)
            poll.owner.collections.add_reports(poll.name, batch)


def test_ten_requests_with_the_apps_key_are_bounded_and_their_window_can_be_dropped(replica, make):
    values = names(100)
    poll = make(values=values)
    collections, crowd = (
        poll.owner.collections,
        SimulatedDevices(from_config(poll.config), values[:9], 0),
    )
    collections.add_reports(poll.name, next(crowd.batches(HONEST)) | {"window": WINDOW - DAY})
    false = {"values": [99] * 100, "window": WINDOW}

    def standing(**options):
        rows = collections.estimates(poll.name, reports_per_device=1, **options)["estimates"]
        return rows[99] | {"is_first": rows[99]["share"] == max(row["share"] for row in rows)}

    assert all(poll.post(false).is_success for _ in range(10))
    row = standing(false_reports=1000)
    assert (row["is_first"], row["low"] > 0.5, row["robust_low"]) == (True, True, 0)

    start = datetime.fromtimestamp(WINDOW, UTC)
    dropped = collections.drop_window(poll.name, start.replace(hour=23))
    assert (datetime.fromisoformat(dropped["start"]), dropped["reports"]) == (start, 1000)
    assert (standing()["is_first"], standing()["detected"], poll.reports) == (False, False, HONEST)
    with pytest.raises(NotFound, match="no reports"):
        collections.drop_window(poll.name, start.date())

    # Behind a proxy, one of them a minute is taken.
    assert sum(post_from(replica, poll, "192.0.2.1", false).is_success for _ in range(10)) <= 2
