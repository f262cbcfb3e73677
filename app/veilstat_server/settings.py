"""The operator's settings, read from `VEILSTAT_*` environment variables."""

import json
import os
import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from veilstat.dp.queries.answer_size import MAX_CELLS
from veilstat.engines.settings import EngineSettings

_SHORTEST_ADMIN_KEY = 32

_GroupRole = tuple[str, Literal["admin", "curator", "analyst", "auditor"]]


def _pairs(given: object) -> object:
    """A JSON object's items, since settings are hashed and a dict cannot be."""
    if not isinstance(given, str):
        return given
    with suppress(ValueError, AttributeError):
        return tuple(json.loads(given).items())
    raise PydanticCustomError("no_object", "Give a JSON object")


def is_protected_url(url: str) -> bool:
    """Whether it is https, or plain HTTP that does not leave the machine."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "http":
            return parts.hostname == "localhost" or ip_address(parts.hostname or "").is_loopback
        return parts.scheme == "https" and bool(parts.hostname)
    return False


class Settings(BaseSettings, EngineSettings):
    model_config = SettingsConfigDict(env_prefix="VEILSTAT_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    root_path: str = ""

    oidc_audience: str | None = None
    oidc_client_id: str | None = None
    oidc_issuer: str | None = None  # after those two, which its validator reads
    oidc_scope: str = "openid profile"
    oidc_parameters: Annotated[tuple[tuple[str, str], ...], NoDecode, BeforeValidator(_pairs)] = ()
    oidc_groups_claim: str = "groups"
    oidc_roles: Annotated[tuple[_GroupRole, ...], NoDecode, BeforeValidator(_pairs)] = ()

    max_body_size: ByteSize = ByteSize(16 * 2**20)
    max_upload_size: ByteSize = ByteSize(32 * 2**30)
    max_running_requests: PositiveInt = max(4, os.cpu_count() or 1)
    max_open_requests: PositiveInt = 256

    max_answer_cells: PositiveInt = MAX_CELLS
    result_quota: ByteSize = ByteSize(2**30)
    min_free_disk: ByteSize | None = None

    proxy_hops: int | None = Field(default=None, ge=0)

    job_workers: int = Field(default=1, ge=0)
    spare_job_workers: int = Field(default=2, ge=0)
    job_lease_seconds: PositiveFloat = 15
    max_waiting_jobs: PositiveInt = 100
    exact_result_days: PositiveFloat = 7

    @field_validator("admin_key")
    @classmethod
    def _is_long(cls, key: SecretStr | None) -> SecretStr | None:
        """Keys are stored under a fast hash, and guesses at one are not limited."""
        if key is not None and len(key) < _SHORTEST_ADMIN_KEY:
            raise PydanticCustomError(
                "short_key",
                "Use at least {length} random characters, as `openssl rand -hex 32` gives",
                {"length": _SHORTEST_ADMIN_KEY},
            )
        return key

    @field_validator("root_path")
    @classmethod
    def _is_plain_path(cls, path: str) -> str:
        """It goes into headers and pages as it is."""
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", path, re.ASCII):
            raise PydanticCustomError("bad_path", "Give a path alone, such as /veilstat")
        return path.removesuffix("/")

    @field_validator("oidc_issuer")
    @classmethod
    def _can_be_trusted(cls, issuer: str | None, others: ValidationInfo) -> str | None:
        audience = others.data.get("oidc_audience")
        if issuer is None:
            if audience or others.data.get("oidc_client_id"):
                raise PydanticCustomError("no_issuer", "Set this too, to turn sign-on on")
        elif not is_protected_url(issuer):
            raise PydanticCustomError("open_issuer", "Use an https address")
        elif not audience or audience == others.data.get("oidc_client_id"):
            raise PydanticCustomError(
                "no_audience",
                "Set VEILSTAT_OIDC_AUDIENCE too, to the audience of access tokens for this "
                "service. It must differ from the client id, which is that of ID tokens",
            )
        return issuer

    @property
    def moved_state_file(self) -> Path:
        """What is left of SQLite's state after a move to PostgreSQL."""
        return self.data_dir / "state.moved.sqlite"

    @property
    def joins_lock_file(self) -> Path:
        return self.data_dir / "joins.lock"

    @property
    def rows_dir(self) -> Path:
        return self.data_dir / "rows"

    @property
    def answers_dir(self) -> Path:
        """A folder for each dataset, with the answers that are too long for the database."""
        return self.data_dir / "answers"
