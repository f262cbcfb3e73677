"""Backs up a running service without holding it up, and restores a backup."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from sqlalchemy import select

from veilstat.core.errors import Conflict
from veilstat_server.auth.access_log import record
from veilstat_server.backup.copying import copy_state, prepare_target
from veilstat_server.backup.manifest import STATE, Manifest, checksum, copy_file, sync_tree
from veilstat_server.backup.recovery import (
    OPERATOR,
    end_unfinished_jobs,
    existing_state,
    place_hold,
)
from veilstat_server.datasets.compaction import joins_paused
from veilstat_server.datasets.db import versions
from veilstat_server.datasets.storage import part_path
from veilstat_server.db.database import Database
from veilstat_server.db.migrate import migrate
from veilstat_server.db.pairing import check_pairing, mark_database, mark_directory
from veilstat_server.db.schema import new_id, now
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.folders import JobFolders, remove
from veilstat_server.releases.stored_answers import answer_files
from veilstat_server.settings import Settings

_ATTEMPTS = 5


def back_up(settings: Settings, folder: Path) -> Manifest:
    """A snapshot of the state, then the files that it names. Those never change, but can go."""
    folder = folder.resolve()
    if folder.is_relative_to(settings.data_dir):
        raise Conflict("A backup must not be inside the data directory. Name another folder.")
    with existing_state(settings) as database, _filling(folder), joins_paused(settings):
        with database.read() as connection:
            check_pairing(connection, settings)
        copied: dict[str, str] = {}
        for _ in range(_ATTEMPTS):
            taken_at = now()
            names = _snapshot(database, settings, folder)
            for name in copied.keys() - names:  # erased since the last attempt
                (folder / name).unlink()
                del copied[name]
            try:
                for name in sorted(names - copied.keys()):
                    copied[name] = copy_file(name, settings.data_dir, folder)
            except FileNotFoundError as error:
                missing = error.filename
            else:
                break
        else:
            raise Conflict(
                f"{missing} is missing. Try again, or if it is lost, delete its version or job."
            )
        with database.write() as connection:
            record(connection, actor=OPERATOR, action="backup")
        manifest = Manifest(taken_at=taken_at, sha256=copied | {STATE: checksum(folder / STATE)})
        manifest.write(folder)
    return manifest


def restore(settings: Settings, folder: Path) -> datetime:
    """Into an empty directory and database. Returns the time at which the backup was taken."""
    manifest, installation_id = Manifest.read(folder), new_id()
    with _filling(settings.data_dir), closing(Database.open(settings)) as target:
        mark_directory(settings, installation_id)  # so that half a restore cannot be started
        prepare_target(target)
        for name, expected in manifest.sha256.items():
            exists = (folder / name).is_file()
            if not exists or copy_file(name, folder, settings.data_dir) != expected:
                raise Conflict(f"The backup is damaged: {name} is missing or has changed.")
        sync_tree(settings.data_dir)
        with closing(Database.in_file(settings.data_dir / STATE)) as source:
            migrate(source)
            with source.snapshot() as old, target.write() as new:
                copy_state(old, new)
                mark_database(new, installation_id)
                place_hold(new, settings, manifest.taken_at)
        (settings.data_dir / STATE).unlink()
    return manifest.taken_at


def _snapshot(database: Database, settings: Settings, folder: Path) -> set[str]:
    """Writes the state to the backup, and returns the files that go with it."""
    there = settings.model_copy(update={"data_dir": folder})
    (folder / STATE).unlink(missing_ok=True)
    with closing(Database.in_file(folder / STATE)) as copy:
        migrate(copy)
        with copy.write() as target:
            with database.snapshot() as source:
                copy_state(source, target)
            end_unfinished_jobs(target, there)  # their requests may hold keys or data
            paths = [
                part_path(there, part)
                for parts in target.scalars(select(versions.c.parts))
                for part in parts
            ]
            paths += answer_files(target, there)
            results = JobFolders(there).results
            for job in target.execute(select(jobs.c.id, jobs.c.files)):
                paths += [results / job.id / name for name in job.files]
    return {path.relative_to(folder).as_posix() for path in paths}


@contextmanager
def _filling(folder: Path) -> Iterator[None]:
    """An empty folder for its owner alone, which is empty again should the block fail."""

    def contents() -> list[Path]:
        return [path for path in folder.iterdir() if path.name != "lost+found"]

    folder.mkdir(parents=True, exist_ok=True)
    if contents():
        raise Conflict(f"{folder} is not empty. Name a new folder: nothing is ever overwritten.")
    folder.chmod(0o700)
    try:
        yield
    except BaseException:
        for path in contents():
            remove(path) if path.is_dir() else path.unlink()
        raise
