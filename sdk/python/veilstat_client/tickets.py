"""Tickets, which an app's back end hands to its users. Each admits one report in one window."""

import hmac
import time

_SHORTEST_SECRET = 32


class TicketIssuer:
    """Makes a collection's tickets. It belongs in the back end, and never in the app.

    `ticket_key` comes from the service. `secret` is the back end's own, and the service must never
    have it: it hides whose ticket is whose. Keep it the same, since a new one gives every user a
    second ticket for the window. `window_seconds` is the collection's.
    """

    def __init__(
        self, collection: str, *, ticket_key: str, secret: str, window_seconds: int = 86_400
    ) -> None:
        if len(secret) < _SHORTEST_SECRET or secret == ticket_key:
            raise ValueError(
                f"secret must be {_SHORTEST_SECRET} or more random characters that only the back "
                "end knows, as `openssl rand -hex 32` gives."
            )
        if not isinstance(window_seconds, int) or window_seconds < 1:
            raise ValueError("window_seconds must be the collection's, as a whole number.")
        self._collection, self._window_seconds = collection, window_seconds
        self._ticket_key, self._secret = ticket_key, secret

    def ticket(self, user: str, *, at: float | None = None) -> str:
        """For the window that holds the Unix time `at`, by default now.

        A user who asks again in a window gets the same ticket, so nothing needs to be recorded.
        """
        moment = time.time() if at is None else at
        window = int(moment // self._window_seconds) * self._window_seconds
        serial = sign(self._secret, f"{self._collection}.{window}.{user}")
        return f"{window}.{serial}.{sign(self._ticket_key, f'{window}.{serial}')}"


def sign(key: str, text: str) -> str:
    """HMAC-SHA256, in hexadecimal."""
    return hmac.digest(key.encode(), text.encode(), "sha256").hex()
