"""Where jobs keep their files."""

import shutil
from pathlib import Path

from veilstat.core.disk import sync
from veilstat_server.settings import Settings


class JobFolders:
    def __init__(self, settings: Settings) -> None:
        root = settings.data_dir.resolve() / "jobs"
        self.inputs = root / "inputs"  # a folder per job that has not ended
        self.work = root / "work"  # a folder per lease, so two attempts never share one
        self.results = root / "results"  # a folder per job that is done

    def adopt_input(self, job_id: str, file: Path) -> None:
        folder = self.inputs / job_id
        folder.mkdir(parents=True)
        shutil.move(file, folder / file.name)

    def input_file(self, job_id: str) -> Path | None:
        return next((self.inputs / job_id).glob("*"), None)

    def output_dir(self, lease: str) -> Path:
        return self.work / lease / "output"

    def scratch_dir(self, lease: str) -> Path:
        return self.work / lease / "scratch"

    def publish(self, job_id: str, lease: str) -> None:
        """One rename, so that all files appear or none."""
        if self.output_dir(lease).exists():  # else renamed already, and the commit is tried again
            self.results.mkdir(exist_ok=True)
            remove(self.results / job_id)
            self.output_dir(lease).rename(self.results / job_id)
        sync(self.results / job_id)
        sync(self.results)

    def size(self, job_id: str) -> int:
        """Of its published files, in bytes."""
        return sum(file.stat().st_size for file in (self.results / job_id).glob("*"))


def seal(folder: Path) -> list[str]:
    """Put a folder's files safely on disk, and name them."""
    files = sorted(folder.iterdir())
    for path in (*files, folder):
        sync(path)
    return [path.name for path in files]


def remove(folder: Path) -> None:
    # A worker may be removing the same folder, or there may never have been one.
    shutil.rmtree(folder, ignore_errors=True)
