import math
from dataclasses import asdict

import pytest

from tests.veilstat.dp.ldp.populations import PAPER, names
from veilstat.core import errors
from veilstat_client import Conflict, Forbidden, InvalidRequest, NotFound, TooLarge
from veilstat_server.features.ldp import registry

DICTIONARY = {"epsilon": 1, "values": ["a", "b"]}
QUESTION = {"name": "q", "values": names(150)}


def test_a_device_reads_the_config_with_both_epsilons(service, make):
    poll = make(mechanism="rappor", rappor=asdict(PAPER))
    assert service.caller("device", poll.key).collections.config(poll.name) == {
        "name": poll.name,
        "mechanism": "rappor",
        "epsilon": pytest.approx(1.0743, abs=1e-4),
        "lifetime_epsilon": pytest.approx(4.3944, abs=1e-4),
        "rappor": asdict(PAPER),
        "values": None,
        "other": None,
        "grid": None,
        "steps": None,
        "most_items": None,
        "questions": None,
        "bounds": None,
        "width": None,
        "window_seconds": 86_400,
        "epoch_seconds": 86_400,
        "max_delay_seconds": 7 * 86_400,
        "closed": False,
    }
    assert make(rappor=asdict(PAPER) | {"f": 0}).config["lifetime_epsilon"] is None


@pytest.mark.parametrize(
    ("size", "epsilon", "mechanism"), [(2, 0.1, "rr"), (8, 1, "rr"), (14, 1, "oue"), (14, 3, "rr")]
)
def test_auto_picks_the_mechanism_with_less_error(make, size, epsilon, mechanism):
    assert (
        make(mechanism="auto", epsilon=epsilon, values=names(size)).config["mechanism"] == mechanism
    )


def test_rappor_is_set_up_from_a_target_epsilon(make):
    once = make(epsilon=1, rappor={"h": 2}).config
    assert once["rappor"]["f"] == pytest.approx(2 / (1 + math.exp(1 / 4)))
    assert (once["epsilon"], once["lifetime_epsilon"]) == (1, 1)
    layered = make(epsilon=PAPER.epsilon, rappor={"h": 2, "p": 0.5, "q": 0.75}).config
    assert layered["rappor"]["f"] == pytest.approx(0.5)
    rounded = make(epsilon=1, rappor={"h": 2, "client": "google_cpp"}).config
    assert (128 * rounded["rappor"]["f"], rounded["epsilon"] < 1) == (113, True)


def test_p_and_q_are_those_that_googles_cpp_client_really_uses(make):
    config = make(rappor={"p": 0.007, "q": 0.7, "f": 0, "client": "google_cpp"}).config
    assert (256 * config["rappor"]["p"], 256 * config["rappor"]["q"]) == (1, 179)
    assert config["epsilon"] == pytest.approx(6.3848, abs=1e-3)


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ({"rappor": {"p": 0, "q": 1, "f": 0}}, "no privacy"),
        ({"rappor": {"p": 0, "q": 0.5, "f": 0}}, "no privacy"),
        ({"rappor": {"p": 1, "q": 0, "f": 0}}, "no privacy"),
        ({"rappor": {"f": 0.005, "client": "google_cpp"}}, "no privacy"),
        ({"rappor": {"p": 0.003, "q": 0.5, "f": 0, "client": "google_cpp"}}, "no privacy"),
        ({"rappor": {"f": 1}}, "pure noise"),
        ({"rappor": {"p": 0.25, "q": 0.75, "f": 0.9999999999999999}}, "pure noise"),
        ({"rappor": {"p": 0.5, "q": 0.5, "f": 0.5}}, "pure noise"),
        ({"rappor": {"h": 9, "f": 0.5, "hash": "java"}}, "from 1 to 8"),
        ({"rappor": {"k": 4096, "m": 1024, "f": 0.5}}, "k times m"),
        ({"rappor": {"f": 0.5}, "epsilon": 1}, "one of epsilon and rappor.f"),
        ({"rappor": {"p": 0.5, "q": 0.75}, "epsilon": 9}, "Give f"),
        (DICTIONARY | {"mechanism": "rappor"}, "no dictionary"),
        (DICTIONARY | {"epsilon": 0}, "epsilon"),
        (DICTIONARY | {"epsilon": 1000}, "epsilon"),
        (DICTIONARY | {"values": ["a", "b", "a"]}, "'a' is listed 2 times"),
        (DICTIONARY | {"other": "z"}, "one of the values"),
        ({"values": ["a", "b"]}, "Give epsilon"),
        ({"epsilon": 1}, "List the values"),
        (DICTIONARY | {"epoch_seconds": 100_000}, "multiple of the window"),
        (DICTIONARY | {"bounds": [0, 1]}, "has no values"),
        (DICTIONARY | {"mechanism": "square_wave"}, "with bounds"),
        (DICTIONARY | {"mechanism": "set_rr"}, "with most_items"),
        (DICTIONARY | {"most_items": 3}, "from 1 to 2"),
        ({"epsilon": 1, "rappor": {}, "most_items": 2}, "no sets"),
        ({"bounds": [0, 1]}, "Give epsilon"),
        ({"epsilon": 1, "bounds": [1, 1]}, "the lower first"),
        ({"epsilon": 1, "bounds": [-1e308, 1e308]}, "the lower first"),
        ({"epsilon": 1, "bounds": [0, 1], "mechanism": "rr"}, "is square_wave"),
        ({"epsilon": 1, "questions": [QUESTION, QUESTION]}, "'q' is listed 2 times"),
        ({"epsilon": 1, "questions": [QUESTION, QUESTION | {"name": "r"}]}, "pairs of values"),
    ],
)
def test_a_useless_or_unsafe_design_is_refused_with_its_cause(curator, design, cause):
    with pytest.raises(InvalidRequest, match=cause):
        curator.collections.create("refused", **design)


def test_text_that_is_not_unicode_is_refused(curator, make):
    poll, headers = make(rappor=asdict(PAPER)), {"Content-Type": "application/json"}
    for route, body in [
        ("/v1/collections", r'{"name": "odd", "epsilon": 1, "values": ["a", "\ud800"]}'),
        (f"{poll.route}/estimates", r'{"candidates": ["\ud800"]}'),
    ]:
        assert curator.http.post(route, content=body, headers=headers).status_code == 422


def test_a_name_with_a_null_character_is_not_found_on_either_database(database):
    with database.read() as connection, pytest.raises(errors.NotFound):
        registry.find_owned(connection, None, "a\0")


def test_parameters_cannot_change(curator, make):
    poll = make()
    assert curator.http.patch(poll.route, json={"epsilon": 9}).status_code == 422
    with pytest.raises(Conflict):
        curator.collections.create(poll.name, **DICTIONARY)
    assert curator.collections.config(poll.name)["epsilon"] == 1


def test_only_the_owner_and_the_admin_know_of_a_collection(service, analyst, make):
    poll, other = make(), make()
    rival = service.new_caller("curator")
    routes = [("GET", ""), ("PATCH", ""), ("DELETE", ""), ("GET", "/counts.csv")]
    routes += [("POST", part) for part in ("/key", "/estimates", "/series")]
    for method, part in routes:
        for key, status in [(rival.key, 404), (analyst.key, 404), (poll.key, 401), (None, 401)]:
            headers = {"Authorization": f"Bearer {key}" if key else ""}
            reply = rival.http.request(method, poll.route + part, json={}, headers=headers)
            assert reply.status_code == status
    for key, status in [(rival.key, 404), (other.key, 404), ("vsr_guess", 401), ("guess", 401)]:
        assert poll.post({"values": [0]}, key=key).status_code == status
        config = rival.http.get(f"{poll.route}/config", headers={"Authorization": f"Bearer {key}"})
        assert config.status_code == status
    assert rival.collections.list() == []
    assert service.admin.collections.get(poll.name)["reports"] == 0
    with pytest.raises(Forbidden):
        analyst.collections.create("mine", **DICTIONARY)


def test_a_rotated_key_works_through_the_overlap_only(curator, make):
    poll = make()
    rotated = curator.collections.rotate_key(poll.name)
    keys = [poll.key, rotated["report_key"]]
    assert [poll.post({"values": [0]}, key=key).status_code for key in keys] == [200, 200]
    assert rotated["old_keys_expire_at"] > rotated["created_at"]
    keys.append(curator.collections.rotate_key(poll.name, overlap_days=0)["report_key"])
    assert [poll.post({"values": [0]}, key=key).status_code for key in keys] == [401, 401, 200]


def test_a_closed_collection_still_confirms_retries_and_decodes(curator, make):
    poll = make()
    poll.post({"values": [0]}, retry_key="a" * 32)
    curator.collections.update(poll.name, closed=True)
    assert poll.post({"values": [0]}).status_code == 409
    assert poll.post({"values": [0]}, retry_key="a" * 32).json() == {"accepted": 1}
    assert curator.collections.estimates(poll.name)["reports"] == 1
    curator.collections.update(poll.name, closed=False)
    assert poll.post({"values": [0]}).status_code == 200


def test_a_deleted_name_starts_afresh(curator, make):
    poll = make()
    for key in (poll.key, curator.key):
        poll.post({"values": [2]}, key=key)
    curator.collections.delete(poll.name)
    with pytest.raises(NotFound):
        curator.collections.get(poll.name)
    curator.collections.create(poll.name, mechanism="oue", **DICTIONARY)
    assert poll.post({"values": [2]}).status_code == 401
    assert poll.post({"bits": ["02"]}, key=curator.key).status_code == 200
    assert poll.counts() == [[1, 0, 1]]


def test_a_revoked_owner_key_stops_reporting_at_once(service, make):
    owner = service.new_caller("curator")
    poll = make(owner)
    assert poll.post({"values": [0]}, key=owner.key).status_code == 200
    service.admin.clients.revoke_key(owner.name)
    assert poll.post({"values": [0]}, key=owner.key).status_code == 401


def test_with_no_reports_nothing_is_known(curator, make):
    result = curator.collections.estimates(make().name)
    assert (result["reports"], result["start"]) == (0, None)
    assert {(e["low"], e["high"], e["detected"]) for e in result["estimates"]} == {(0, 1, False)}
    assert curator.collections.series(make().name) == {"points": []}


def test_candidates_are_for_rappor_alone_and_are_checked(curator, make):
    estimates, rappor = curator.collections.estimates, make(rappor=asdict(PAPER)).name
    with pytest.raises(InvalidRequest, match="leave candidates out"):
        estimates(make().name, candidates=["a"])
    with pytest.raises(InvalidRequest, match="List the candidates"):
        estimates(rappor)
    with pytest.raises(InvalidRequest, match="'x' is listed 2 times"):
        estimates(rappor, candidates=["x", "x"])
    with pytest.raises(TooLarge, match="20,000"):
        estimates(rappor, candidates=names(20_001))


def test_the_planner_matches_the_textbook_for_yes_and_no(curator):
    truthful = math.e / (math.e + 1)
    needed = (1.96 / 0.01) ** 2 / 4 / (2 * truthful - 1) ** 2
    planned = curator.collections.plan(margin=0.01, epsilon=1, size=2)
    assert (planned["mechanism"], planned["reports"]) == ("rr", pytest.approx(needed, rel=1e-3))
