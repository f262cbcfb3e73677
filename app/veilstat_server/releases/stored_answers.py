"""Keeps the answers of immediate releases: short ones in the database, and long ones in files.

Writing or deleting a long answer then holds up no other writer, and deleting it frees the disk.
"""

from pathlib import Path

from sqlalchemy import Connection, bindparam, insert, select, update

from veilstat.core.disk import sync
from veilstat.core.errors import Gone
from veilstat_server.db.database import Database
from veilstat_server.jobs.db import answer_totals
from veilstat_server.releases.db import State, releases
from veilstat_server.settings import Settings

_LONGEST_IN_DATABASE = 2**15

# Other processes take a release for failed once its lease has ended, but it can still be stored.
_END = (
    update(releases)
    .where(releases.c.id == bindparam("release_id"))
    .where((releases.c.state == State.MEASURING) | (releases.c.state == State.FAILED))
    .returning(releases.c.client_id)
)
_ADD_TO_TOTAL = (
    update(answer_totals)
    .where(answer_totals.c.client_id == bindparam("client"))
    .where(answer_totals.c.dataset_id == bindparam("dataset"))
    .values(bytes=answer_totals.c.bytes + bindparam("added"))
)


def deleted_result() -> Gone:
    return Gone(
        "The dataset's owner has deleted this result, and its charge stands. To pay for a new "
        "one, ask again with a new Idempotency-Key, or with none."
    )


def answer_file(settings: Settings, dataset_id: str, release_id: str) -> Path:
    return settings.answers_dir / dataset_id / f"{release_id}.json"


def store_answer(
    database: Database, settings: Settings, dataset_id: str, release_id: str, answer: str | None
) -> None:
    """Ends a release, which has failed if there is no answer. It is safe to call again."""
    content = b"" if answer is None else answer.encode()
    in_file = len(content) > _LONGEST_IN_DATABASE
    ending = {
        "release_id": release_id,
        "state": State.FAILED if answer is None else State.STORED,
        "answer": None if in_file else answer,
        "stored_bytes": len(content),
        "lease_ends_at": None,
    }
    if in_file and not (file := answer_file(settings, dataset_id, release_id)).exists():
        _write(file, content)

    def end(connection: Connection) -> bool:
        if client_id := connection.scalar(_END, ending):
            add_to_total(connection, client_id, dataset_id, len(content))
            return True
        state = select(releases.c.state).filter_by(id=release_id)
        return bool(connection.scalar(state) == State.STORED)

    if not database.write_together(end) and in_file:  # deleted meanwhile, or its dataset was
        file.unlink(missing_ok=True)


def read_answer(settings: Settings, dataset_id: str, release_id: str, in_row: str | None) -> str:
    """Of a release whose state is `stored`."""
    try:
        return in_row or answer_file(settings, dataset_id, release_id).read_text(encoding="utf-8")
    except FileNotFoundError:
        raise deleted_result() from None


def add_to_total(connection: Connection, client_id: str, dataset_id: str, size: int) -> None:
    change = {"client": client_id, "dataset": dataset_id, "added": size}
    if not connection.execute(_ADD_TO_TOTAL, change).rowcount:
        first = {"client_id": client_id, "dataset_id": dataset_id, "bytes": size}
        connection.execute(insert(answer_totals), first)


def answer_files(connection: Connection, settings: Settings) -> list[Path]:
    """Those that the database names."""
    in_files = select(releases.c.dataset_id, releases.c.id).filter_by(
        state=State.STORED, answer=None
    )
    return [answer_file(settings, *row) for row in connection.execute(in_files)]


def sweep_answers(database: Database, settings: Settings) -> None:
    """Removes the files whose deletion a crash interrupted."""
    with database.read() as connection:
        for file in list(settings.answers_dir.glob("*/*")):
            state = connection.scalar(select(releases.c.state).filter_by(id=file.stem))
            if state in (None, State.DELETED):
                file.unlink(missing_ok=True)


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".part")
    try:
        draft.write_bytes(content)
        sync(draft)
        draft.rename(file)
    finally:
        draft.unlink(missing_ok=True)
    for folder in file.parents[:3]:  # any of which may be new
        sync(folder)
