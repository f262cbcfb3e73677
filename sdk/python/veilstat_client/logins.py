"""The tokens that `veilstat login` keeps, one set for each service, and their renewal."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from veilstat_client import oauth
from veilstat_client.errors import SignOnFailed, Unreachable
from veilstat_client.transport import Json, address

_EARLY_SECONDS = 60
_LOCK_SECONDS = 120


@dataclass(frozen=True)
class Login:
    provider: Json
    """As it was at the login, so that the service cannot later redirect the refresh token."""
    access_token: str = field(repr=False)
    refresh_token: str | None = field(repr=False)
    renew_at: float | None

    @classmethod
    def of(cls, provider: Json, reply: Json, refresh_token: str | None = None) -> Self:
        life = oauth.seconds(reply, "expires_in", 0)
        renew_at = time.time() + max(life - _EARLY_SECONDS, life / 2) if life else None
        refresh_token = reply.get("refresh_token") or refresh_token
        return cls(provider, str(reply["access_token"]), refresh_token, renew_at)

    @property
    def is_due(self) -> bool:
        return self.renew_at is not None and time.time() >= self.renew_at

    def renewed(self) -> Self:
        if self.refresh_token is None:
            raise SignOnFailed("Your login has ended. Run `veilstat login`.")
        grant = {"grant_type": "refresh_token", "refresh_token": self.refresh_token}
        reply = oauth.post(self.provider, "token_endpoint", grant)
        if "access_token" not in reply:
            raise SignOnFailed(
                f"Your login has ended ({oauth.cause(reply)}). Run `veilstat login`."
            )
        return self.of(self.provider, reply, self.refresh_token)


class StoredLogin:
    """That of one service. Any number of threads and processes may share it."""

    def __init__(self, url: str) -> None:
        home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        self.file = Path(home, "veilstat", "logins.sqlite")
        self._service = str(address(url)).rstrip("/")
        self._login: Login | None = None
        self._turn = threading.Lock()

    def token(self, refused: str | None = None) -> str | None:
        """A current access token, other than `refused` if it can be renewed. None with no login."""
        with self._turn:
            login = self._login
            if login is None or login.is_due or login.access_token == refused:
                login = self._login = self._current(refused)
        return login.access_token if login else None

    def save(self, login: Login) -> None:
        with self._locked() as database:
            self._write(database, login)

    def remove(self) -> Login | None:
        if not self._exists():
            return None
        with self._locked() as database:
            login = self._read(database)
            database.execute("DELETE FROM logins WHERE service = ?", (self._service,))
        return login

    def _current(self, refused: str | None) -> Login | None:
        """Under the lock, since a provider may end a login whose refresh token is used twice."""
        if not self._exists():
            return None
        with self._locked() as database:
            login = self._read(database)
            if login is None:
                return None
            is_refused = login.access_token == refused
            if is_refused or (login.is_due and login.refresh_token):
                try:
                    self._write(database, login := login.renewed())
                except Unreachable:
                    if is_refused:  # until then, the token in hand may still do
                        raise
        return login

    def _exists(self) -> bool:
        return os.access(self.file, os.F_OK)

    def _read(self, database: sqlite3.Connection) -> Login | None:
        found = database.execute("SELECT login FROM logins WHERE service = ?", (self._service,))
        return next((Login(**json.loads(text)) for (text,) in found.fetchall()), None)

    def _write(self, database: sqlite3.Connection, login: Login) -> None:
        row = self._service, json.dumps(asdict(login))
        database.execute("REPLACE INTO logins VALUES (?, ?)", row)

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self._exists():  # closing a descriptor would drop this process's locks
                self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.file.touch(mode=0o600)
            self.file.chmod(0o600)
            with closing(sqlite3.connect(self.file, timeout=_LOCK_SECONDS)) as database, database:
                database.execute("PRAGMA secure_delete=ON")
                database.execute("BEGIN IMMEDIATE")
                database.execute("CREATE TABLE IF NOT EXISTS logins (service PRIMARY KEY, login)")
                yield database
        except (OSError, sqlite3.Error) as error:
            raise SignOnFailed(f"The logins in {self.file} cannot be used: {error}.") from error
