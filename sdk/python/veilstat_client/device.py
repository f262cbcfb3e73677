"""Reports a value from a device without the service ever seeing it."""

import json
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from numbers import Real
from pathlib import Path
from typing import Any

import httpx

from veilstat_client.device_config import AnswerKind, DeviceConfig
from veilstat_client.device_state import Slot, Spending, StateFile, WaitingReport
from veilstat_client.errors import Conflict, Refusal, Unreachable
from veilstat_client.randomizers import Draws, instantaneous_response, privacy_loss, uniform_draws
from veilstat_client.transport import Json, Transport, given, once, path

_TIMEOUT_SECONDS = 30
_MOST_WAITING = 100


class Outcome(StrEnum):
    SENT = "sent"
    UNLISTED = "unlisted"
    """Sent, but not as given: a value is unlisted and there is no other, or a set is too large."""
    ALREADY_REPORTED = "already_reported"
    RETRY_LATER = "retry_later"
    """The service was out of reach or busy. A later call sends the reports that wait."""
    OVER_LIMIT = "over_limit"
    """A report would cost more than `max_epsilon` leaves, so this window has none."""
    CLOSED = "closed"


class Endpoint:
    """A collection's two routes."""

    def __init__(self, transport: Transport, collection: str) -> None:
        self._transport, self._collection = transport, collection

    def config(self) -> Json | None:
        """None if the service is out of reach."""
        return self._request("GET", "config", "mechanism")

    def send(self, body: Json, key: str) -> bool:
        return (
            self._request("POST", "reports", "accepted", json=body, headers=once(key)) is not None
        )

    def _request(self, method: str, part: str, expected: str, **options: Any) -> Json | None:
        """A redirect, or a reply without the `expected` field, is from something in between."""
        route = path("collections", self._collection, part)
        try:
            reply = json.loads(self._transport.request(method, route, **options).content)
        except (Unreachable, httpx.DecodingError, ValueError, RecursionError):
            return None
        except Refusal as refusal:
            if 400 <= refusal.status < 500 and refusal.status not in (408, 429):
                raise
            return None
        return reply if isinstance(reply, dict) and expected in reply else None


class Device:
    """One person's installation of an app.

    `state` is a file that holds what the device has spent. Keep it private and keep it for good:
    a new file is a new device, whose reports add to what the old ones revealed. `max_epsilon`
    limits the privacy loss over all collections: for life, or in each period of `renewal_seconds`.

    Call a method that reports as often as you like: it makes one report in each of the
    collection's windows, from the first value of the epoch. It raises a `Refusal` for a wrong
    name, key or ticket, and `ValueError` for an unsafe config or the wrong kind of value.
    """

    def __init__(
        self,
        url: str,
        *,
        state: str | Path,
        max_epsilon: float,
        renewal_seconds: float | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not 0 < max_epsilon < math.inf:
            raise ValueError("max_epsilon must be a positive number.")
        if renewal_seconds is not None and not 1 <= renewal_seconds < math.inf:
            raise ValueError("renewal_seconds must be 1 or more, or None for a limit for life.")
        self._url = url
        self._state = StateFile(Path(state))
        self._max_epsilon = max_epsilon
        self._renewal_seconds = renewal_seconds
        self._clock = clock

    @property
    def epsilon_spent(self) -> float:
        """What counts against `max_epsilon` now."""
        return self._state.spending().against_limit(self._clock(), self._renewal_seconds)

    @property
    def epsilon_spent_ever(self) -> float:
        """The sum over all periods of renewal."""
        return self._state.spending().total

    def report(
        self, collection: str, value: str | float, *, report_key: str, ticket: str | None = None
    ) -> Outcome:
        """Text, or a number for a collection with bounds."""
        if isinstance(value, str):
            return self._report(collection, "text", value, report_key, ticket)
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError("value must be text, such as 'yes', or a number.")
        if math.isnan(value):
            raise ValueError("value is NaN. Give a number.")
        return self._report(collection, "a number", float(value), report_key, ticket)

    def report_set(
        self, collection: str, items: Iterable[str], *, report_key: str, ticket: str | None = None
    ) -> Outcome:
        """For a collection with `most_items`. Report an empty set too."""
        listed = list(items)
        if isinstance(items, str) or not all(isinstance(item, str) for item in listed):
            raise TypeError("items must be a list or a set of texts.")
        return self._report(collection, "a set", listed, report_key, ticket)

    def report_pair(
        self,
        collection: str,
        first: str,
        second: str,
        *,
        report_key: str,
        ticket: str | None = None,
    ) -> Outcome:
        """For a collection with two questions."""
        if not (isinstance(first, str) and isinstance(second, str)):
            raise TypeError("Both answers must be text.")
        return self._report(collection, "a pair", (first, second), report_key, ticket)

    def report_location(
        self,
        collection: str,
        latitude: float,
        longitude: float,
        *,
        report_key: str,
        ticket: str | None = None,
    ) -> Outcome:
        """For a collection with a grid."""
        if not (abs(latitude) <= 90 and abs(longitude) <= 360):
            raise ValueError("Give the latitude and then the longitude, in degrees.")
        place = (float(latitude), float(longitude))
        return self._report(collection, "a location", place, report_key, ticket)

    @contextmanager
    def _connect(self, collection: str, report_key: str) -> Iterator[Endpoint]:
        transport = Transport(self._url, report_key, timeout=_TIMEOUT_SECONDS, retries=0)
        with transport.http:
            yield Endpoint(transport, collection)

    def _report(
        self, collection: str, kind: AnswerKind, value: Any, report_key: str, ticket: str | None
    ) -> Outcome:
        with self._state.locked(), self._connect(collection, report_key) as endpoint:
            (spending, slot), now = self._state.load(collection), self._clock()
            slot.waiting = [report for report in slot.waiting if now < report.expires]
            is_reported = slot.reported[0] <= now < slot.reported[1]
            if is_reported and not slot.waiting:
                return Outcome.ALREADY_REPORTED

            fetched = endpoint.config()
            if (known := fetched or slot.config) is None:
                return Outcome.RETRY_LATER
            config = DeviceConfig.read(known)
            if config.takes != kind:
                raise ValueError(f"The collection {collection!r} takes {config.takes}, not {kind}.")
            if slot.config and DeviceConfig.read(slot.config) != config:
                slot = Slot(reported=slot.reported)
            slot.config = known

            if config.closed:
                outcome = Outcome.CLOSED
            elif is_reported:
                outcome = Outcome.SENT if slot.waiting else Outcome.ALREADY_REPORTED
            else:
                outcome = self._make_report(config, spending, slot, value, now)
            _attach_ticket(slot, ticket, config.window_seconds, now)
            self._state.save(collection, spending, slot)  # on disk before a bit leaves

            if config.closed or not slot.waiting:
                return outcome
            if fetched is None:
                return Outcome.OVER_LIMIT if outcome is Outcome.OVER_LIMIT else Outcome.RETRY_LATER
            try:
                return _send_waiting(endpoint, slot, config.window_seconds, now) or outcome
            finally:
                self._state.save(collection, spending, slot)

    def _make_report(
        self, config: DeviceConfig, spending: Spending, slot: Slot, value: Any, now: float
    ) -> Outcome:
        """Charges first, so that the value has no part in whether there is a report."""
        randomizer, epoch = config.randomizer, int(now // config.epoch_seconds)
        earlier = slot.reports if slot.epoch == epoch else 0
        cost = privacy_loss(randomizer, earlier + 1) - privacy_loss(randomizer, earlier)
        if not spending.charge(cost, now, self._max_epsilon, self._renewal_seconds):
            return Outcome.OVER_LIMIT
        if config.grid:
            value = config.grid.value_at(*value)
        if not earlier:
            slot.permanent = randomizer.respond(value, _fresh_draws())
        slot.epoch, slot.reports = epoch, earlier + 1

        start = int(now // config.window_seconds) * config.window_seconds
        slot.reported = [start, start + config.window_seconds]
        body = {
            **instantaneous_response(randomizer, slot.permanent, _fresh_draws()),
            "window": start,
        }
        report = WaitingReport(
            body, secrets.token_hex(16), slot.reported[1] + config.max_delay_seconds
        )
        slot.waiting = [*slot.waiting, report][-_MOST_WAITING:]
        return Outcome.SENT if randomizer.lists(value) else Outcome.UNLISTED


def _attach_ticket(slot: Slot, ticket: str | None, window_seconds: int, now: float) -> None:
    """To the present window's report, in place of any that it had."""
    for report in slot.waiting:
        if 0 <= now - report.body["window"] < window_seconds:
            report.body |= given(ticket=ticket)


def _send_waiting(
    endpoint: Endpoint, slot: Slot, window_seconds: int, now: float
) -> Outcome | None:
    """None once nothing waits. An earlier window's report that is refused is given up."""
    while slot.waiting:
        report = slot.waiting[0]
        late = max(int((now - report.body["window"]) // window_seconds), 0)
        try:
            if not endpoint.send(report.body | {"windows_late": late}, report.key):
                return Outcome.RETRY_LATER
        except Conflict:
            return Outcome.CLOSED
        except Refusal:
            if not late:
                raise
        del slot.waiting[0]
    return None


def _fresh_draws() -> Draws:
    return uniform_draws(secrets.token_bytes(32))
