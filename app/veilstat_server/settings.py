"""The operator's settings, read from `VEILSTAT_*` environment variables."""

import os
import re
from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from veilstat.dp.queries.answer_size import MAX_CELLS
from veilstat.engines.settings import EngineSettings

_SHORTEST_ADMIN_KEY = 32


class Settings(BaseSettings, EngineSettings):
    model_config = SettingsConfigDict(env_prefix="VEILSTAT_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    admin_key: SecretStr | None = None
    root_path: str = ""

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
