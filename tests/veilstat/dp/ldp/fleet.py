"""Thousands of the Python library's devices. Only their disks and their network are stand-ins."""

from collections import defaultdict
from contextlib import nullcontext
from time import time

import numpy as np

from veilstat_client.device import Device
from veilstat_client.device_state import Slot, Spending

DAY = 86_400
MONTH = 30
SHIFT_DAY = 15


class Memory:
    def __init__(self):
        self._spending, self._slots = Spending(), defaultdict(Slot)

    locked = staticmethod(nullcontext)

    def spending(self):
        return self._spending

    def load(self, collection):
        return self._spending, self._slots[collection]

    def save(self, collection, spending, slot):
        self._spending, self._slots[collection] = spending, slot


class Handset(Device):
    """It is its own endpoint: it reads `collection` as the config, and keeps what it sends."""

    def __init__(self, collection, **limit):
        super().__init__("", state="unused", clock=lambda: self.now, **limit)
        self._state, self._collection = Memory(), collection
        self.now, self.is_online, self.sent = 0, True, []

    def _connect(self, collection, report_key):
        return nullcontext(self)

    def config(self):
        return self._collection if self.is_online else None

    def send(self, body, key):
        self.sent.append(body)
        return True

    def answer(self, value, now):
        self.now, name, key = now, self._collection["name"], {"report_key": ""}
        if self._collection["most_items"]:
            return self.report_set(name, value, **key)
        if self._collection["questions"]:
            return self.report_pair(name, *value, **key)
        if self._collection["grid"]:
            return self.report_location(name, *value, **key)
        return self.report(name, value, **key)


def live_a_month(collections, name, before, after, **design):
    """The daily series of devices that hold `before`, and from day 15 `after`.

    Each is offline on a fifth of the days but the first and the last, and renews its limit daily.
    """
    config = collections.create(name, max_delay_seconds=2 * MONTH * DAY, **design)
    first, random = (time() // DAY - MONTH) * DAY, np.random.default_rng(0)
    batches = defaultdict(lambda: defaultdict(list))
    for values in zip(before, after, strict=True):
        handset = Handset(config, max_epsilon=config["epsilon"], renewal_seconds=DAY)
        for day in range(MONTH):
            handset.is_online = day in (0, MONTH - 1) or random.random() > 0.2
            handset.answer(values[day >= SHIFT_DAY], first + (day + random.random() / 2) * DAY)
        for body in handset.sent:
            for field in body.keys() & {"values", "cohorts", "bits"}:
                batches[body["window"]][field] += body[field]
    for window, reports in batches.items():
        collections.add_reports(name, reports | {"window": window})
    return collections.series(name)["points"]
