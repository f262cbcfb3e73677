"""The operator's settings, read from `VEILSTAT_*` environment variables."""

from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from veilstat.engines.settings import EngineSettings


class Settings(BaseSettings, EngineSettings):
    model_config = SettingsConfigDict(env_prefix="VEILSTAT_", env_ignore_empty=True, frozen=True)

    database_url: SecretStr | None = None
    admin_key: SecretStr | None = Field(default=None, min_length=1)

    max_body_size: ByteSize = ByteSize(16 * 2**20)
    max_upload_size: ByteSize = ByteSize(32 * 2**30)

    job_workers: int = Field(default=1, ge=0)
    job_lease_seconds: PositiveFloat = 15
    max_waiting_jobs: PositiveInt = 100
    exact_result_days: PositiveFloat = 7

    @property
    def rows_dir(self) -> Path:
        return self.data_dir / "rows"
