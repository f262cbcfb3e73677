"""Where a long computation writes its files, and to whom it tells its progress."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


@dataclass(frozen=True)
class Output:
    output_dir: Path
    on_progress: Callable[[float, str | None], None]

    def file(self, name: str) -> Path:
        """Where to write a result file."""
        if not _FILE_NAME.fullmatch(name):
            raise ValueError("A result file needs a plain name, such as data.csv.")
        return self.output_dir / name

    def progress(self, fraction: float, stage: str | None = None) -> None:
        """Say how much is done, from 0 to 1, and optionally what is being done now."""
        self.on_progress(min(1.0, max(0.0, float(fraction))), stage)
