"""The operator's settings, read from `VEILSTAT_*` environment variables."""

from pathlib import Path

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="VEILSTAT_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Path("veilstat-data")
    database_url: SecretStr | None = None
    spark_url: SecretStr | None = None
    spark_locations: str = ""
    """The folders and catalogue schemas whose tables may be registered, separated by commas."""
    admin_key: SecretStr | None = Field(default=None, min_length=1)

    max_body_size: ByteSize = ByteSize(16 * 2**20)
    max_upload_size: ByteSize = ByteSize(32 * 2**30)
    max_decompressed_size: ByteSize = ByteSize(128 * 2**30)
    upload_memory: ByteSize = ByteSize(2**30)

    query_memory: ByteSize = ByteSize(2 * 2**30)
    query_seconds: PositiveFloat = 600

    job_workers: int = Field(default=1, ge=0)
    job_memory: ByteSize = ByteSize(8 * 2**30)
    job_seconds: PositiveFloat = 3600
    job_lease_seconds: PositiveFloat = 15
    max_waiting_jobs: PositiveInt = 100
    exact_result_days: PositiveFloat = 7

    @property
    def scratch_dir(self) -> Path:
        """Uploads in flight and spilled queries: personal data, so never the system's /tmp."""
        return self.data_dir / "scratch"

    @property
    def rows_dir(self) -> Path:
        return self.data_dir / "rows"
