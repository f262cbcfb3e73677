"""Where engines and file readers may work, and how much they may use."""

from pathlib import Path

from pydantic import BaseModel, ByteSize, ConfigDict, PositiveFloat, SecretStr


class EngineSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    data_dir: Path = Path("veilstat-data")
    spark_url: SecretStr | None = None
    spark_locations: str = ""
    """The folders and catalogue schemas whose tables may be registered, separated by commas."""

    max_decompressed_size: ByteSize = ByteSize(128 * 2**30)
    upload_memory: ByteSize = ByteSize(2**30)
    query_memory: ByteSize = ByteSize(2 * 2**30)
    query_seconds: PositiveFloat = 600
    job_memory: ByteSize = ByteSize(8 * 2**30)
    job_seconds: PositiveFloat = 3600

    @property
    def scratch_dir(self) -> Path:
        """Uploads in flight and spilled queries: personal data, so never the system's /tmp."""
        return self.data_dir / "scratch"
