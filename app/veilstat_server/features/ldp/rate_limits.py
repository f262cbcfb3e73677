"""Rate limits: the rule itself, and the limit on each address, which is held in memory alone."""

import hashlib
import math
import re
import secrets
import socket

from starlette.types import Scope

from veilstat.core.errors import RateLimited
from veilstat.dp.ldp.tally import too_many_reports

_GENERATION_SIZE = 200_000
_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([^:]*):\d+")
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"
_IPV6_PREFIX_BYTES = 7  # a subscriber usually has a whole /56


def use_allowance(who: str, busy_until: float, now: float, reports: int, per_minute: int) -> float:
    """The new `busy_until`. A report takes its share of a minute, and one may be a minute ahead."""
    if reports > per_minute:
        raise too_many_reports(per_minute)
    ahead = max(busy_until - now, 0) + 60 * reports / per_minute
    if ahead > 60.001:
        raise RateLimited(
            f"{who} is over its limit of {per_minute:,} reports a minute. Try again.",
            retry_after_seconds=math.ceil(ahead - 60),
        )
    return now + ahead


class AddressLimiter:
    """Knows an address only by a hash, whose key never leaves this process."""

    def __init__(self, proxy_hops: int | None) -> None:
        self._proxy_hops, self._hash_key = proxy_hops, secrets.token_bytes(32)
        # An entry means nothing after a minute, so two generations hold all that matter.
        self._newer: dict[tuple[str, bytes], float] = {}
        self._older: dict[tuple[str, bytes], float] = {}
        self._renewed_at = 0.0

    def pseudonym(self, scope: Scope) -> bytes | None:
        """None unless the operator has said where a request's address is to be found."""
        if self._proxy_hops is None:
            return None
        network = _network(_address(scope, self._proxy_hops))
        return hashlib.blake2s(network, key=self._hash_key, digest_size=12).digest()

    def use(
        self, collection_id: str, pseudonym: bytes, now: float, reports: int, per_minute: int
    ) -> None:
        self.forget_idle(now)
        sender = collection_id, pseudonym
        busy_until = self._newer.get(sender) or self._older.get(sender, 0)
        self._newer[sender] = use_allowance("This address", busy_until, now, reports, per_minute)

    def forget_idle(self, now: float) -> None:
        if abs(now - self._renewed_at) >= 60 or len(self._newer) >= _GENERATION_SIZE:
            self._older, self._newer, self._renewed_at = self._newer, {}, now


def _address(scope: Scope, proxy_hops: int) -> str:
    """Each proxy appends the address that it saw. What comes before those may be forged."""
    if proxy_hops:
        headers = [value for name, value in scope["headers"] if name == b"x-forwarded-for"]
        hops = b",".join(headers).decode("latin-1").split(",")
        if headers and len(hops) >= proxy_hops:
            return hops[-proxy_hops].strip()
    return str(scope["client"][0]) if scope.get("client") else ""


def _network(address: str) -> bytes:
    """Whatever is not an address counts as one sender."""
    if with_port := _WITH_PORT.fullmatch(address):
        address = with_port[1] or with_port[2] or ""
    try:
        packed = socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)
    except (OSError, ValueError):
        return b""
    return packed.removeprefix(_MAPPED_IPV4)[:_IPV6_PREFIX_BYTES]
