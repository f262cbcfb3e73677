"""All that a device sends in two days tells any two histories apart by no more than its charge."""

import itertools
import json
from collections import Counter

import pytest

from tests.support.audit import EFFORT, epsilon_lower_bound
from tests.veilstat.dp.ldp.fleet import DAY, Handset
from veilstat_client.randomizers import Dictionary, uniform_draws

pytestmark = pytest.mark.slow

DEVICES = 600 * EFFORT
EPSILON = 0.25
CLINIC = {"bbox": [13.4, 52.5, 13.401, 52.501], "columns": 2, "rows": 1}
QUESTIONS = [{"name": name, "values": ["a", "b"]} for name in ("first", "second")]

# A design, two values, the app's limit, and what two days cost.
CASES = {
    "text": ({}, ["a", "b"], 9, 2 * EPSILON),
    "at the limit": ({}, ["a", "b"], EPSILON, EPSILON),
    "one epoch": ({"mechanism": "oue", "epoch_seconds": 2 * DAY}, ["a", "?"], 9, EPSILON),
    "rappor": ({"rappor": {"k": 2, "m": 1, "p": 0.2, "q": 0.8}}, ["a", "b"], 9, 2 * EPSILON),
    "location": (
        {"mechanism": "staircase", "values": None, "grid": CLINIC},
        [(52.4, 13.3), (52.5005, 13.4001)],
        9,
        2 * EPSILON,
    ),
    "number": ({"bounds": [0, 600]}, [0, 600], 9, 2 * EPSILON),
    "set": ({"mechanism": "oue", "most_items": 2}, [[], ["a", "b", "c"]], 9, 2 * EPSILON),
    "pair": ({"questions": QUESTIONS}, [("a", "a"), ("b", "?")], 9, 2 * EPSILON),
}


def observe(config, history, limit):
    """What a watcher of the network sees, with a number's positions in bands, and the charge."""
    handset = Handset(config, max_epsilon=limit)
    for day, value in enumerate(history):
        handset.answer(value, day * DAY)
    reports = [body.get("values") or body["bits"] for body in handset.sent]
    is_unchanged = reports[0] == reports[-1]
    if config["bounds"]:
        reports = [position // 256 for (position,) in reports]
    return json.dumps([reports, is_unchanged]), handset.epsilon_spent


def audit(config, values, limit):
    """The largest lower bound on epsilon between two histories, and the charges that occurred."""
    seen, charges = [], set()
    for history in itertools.product(values, repeat=2):
        sights, spent = zip(*(observe(config, history, limit) for _ in range(DEVICES)), strict=True)
        seen.append((Counter(sights[: DEVICES // 3]), sights[DEVICES // 3 :]))
        charges |= set(spent)

    def bound(first, second):
        """A third of the devices give the likelihood ratios by which the others are scored."""
        ratios = (
            [(first[0][s] + 1) / (second[0][s] + 1) for s in one[1]] for one in (first, second)
        )
        return epsilon_lower_bound(*ratios)

    return max(itertools.starmap(bound, itertools.combinations(seen, 2))), charges


@pytest.mark.parametrize(("design", "values", "limit", "cost"), CASES.values(), ids=CASES)
def test_two_days_of_reports_stay_under_the_charge(make, design, values, limit, cost):
    found, charges = audit(make(epsilon=EPSILON, **design).config, values, limit)
    print(f"epsilon is at least {found:.3f}, and {cost} was charged")
    assert list(charges) == [pytest.approx(cost)]
    assert found <= cost


def test_the_audit_catches_a_response_that_is_kept_for_each_value(make, monkeypatch):
    respond, calls = Dictionary.respond, itertools.count()

    def by_device_and_value(self, value, draws):
        return respond(self, value, uniform_draws(f"{next(calls) // 2} {value}".encode()))

    monkeypatch.setattr(Dictionary, "respond", by_device_and_value)
    found, _ = audit(make(epsilon=0.01).config, ["a", "b"], 9)
    assert found > 2 * EPSILON
