"""Every version keeps its rows while files are joined, and rows are taken back or erased."""

import random

import pytest

from veilstat.core.errors import Conflict
from veilstat.ingest.options import ReadOptions
from veilstat_server.datasets import compaction, deletion, erasure, undoing, uploads
from veilstat_server.datasets.catalog import all_versions, find_dataset
from veilstat_server.datasets.schemas import ErasureRequest
from veilstat_server.datasets.storage import stored_table

pytestmark = pytest.mark.slow


class History:
    """A dataset of a `user` and a `tag` that is unique to each row, with no server."""

    def __init__(self, database, settings, owner, folder):
        self.database, self.settings = database, settings
        self.where, self.file = (database, settings, owner, "data"), folder / "upload"
        self.expected = {1: self._write([0], "first")}
        uploads.create_dataset(*self.where, self.file, filename="", options=ReadOptions())

    def append(self, users):
        last = max(self.expected)
        self.expected[last + 1] = self.expected[last] + self._write(users, f"batch{last + 1}")
        uploads.add_version(*self.where, self.file, filename="", mode="append", options=None)
        return last + 1

    def undo(self, number):
        version = undoing.undo_append(*self.where, number).version
        rows = self.expected[version - 1]
        self.expected[version] = [row for row in rows if not row[1].startswith(f"batch{number}-")]

    def erase(self, user):
        reply = erasure.erase(*self.where, ErasureRequest(units=[user], column="user"))
        assert reply.versions == [n for n, rows in self.expected.items() if user in dict(rows)]
        for rows in self.expected.values():
            rows[:] = [row for row in rows if row[0] != user]

    def delete(self, numbers):
        for number in deletion.delete_versions(*self.where, numbers).versions:
            del self.expected[number]

    def versions(self):
        with self.database.read() as connection:
            return all_versions(connection, find_dataset(connection, "data"))

    def read(self, version):
        table = stored_table(self.settings, "", version).read()
        return [tuple(row.values()) for row in table.to_pylist()]

    def files(self):
        return list(self.settings.rows_dir.iterdir())

    def check(self):
        found = self.versions()
        assert {one.number: self.read(one) for one in found} == self.expected
        assert [one.rows for one in found] == [*map(len, self.expected.values())]
        assert {file.stem for file in self.files()} == {p for one in found for p in one.parts}

    def _write(self, users, batch):
        rows = [(user, f"{batch}-{n}") for n, user in enumerate(users)]
        self.file.write_text("user,tag\n" + "".join(f"{user},{tag}\n" for user, tag in rows))
        return rows


@pytest.fixture
def history(database, settings, owner, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "_FEWEST_PARTS", 3)
    return History(database, settings, owner, tmp_path)


def test_any_run_of_changes_leaves_every_version_right(history):
    draw, appends = random.Random(history.database.is_sqlite), []
    for step in range(1, 21):
        appends.append(history.append(draw.choices(range(8), k=draw.randint(1, 3))))
        if step % 4 == 0:
            history.undo(appends.pop(draw.randrange(len(appends))))
        if step % 7 == 0:
            history.erase(draw.randrange(8))
            history.check()
    for start in draw.sample(range(1, 21), 4):
        history.delete(range(start, start + 3))
    history.check()


def test_earlier_versions_share_the_joined_files_unless_a_backup_is_running(history):
    with compaction.joins_paused(history.settings):
        for _ in range(5):
            history.append([1])
    assert len(history.files()) == 6
    history.append([1])
    assert len(history.files()) == 2
    history.check()


def test_a_reader_that_chose_its_version_before_a_join_gets_the_same_rows(history):
    history.append([1, 2])
    chosen = history.versions()[-1]
    for _ in range(3):
        history.append([3])
    assert history.versions()[1].parts != chosen.parts
    assert history.read(chosen) == history.expected[2]


def test_rows_that_only_deleted_versions_had_leave_a_joined_file(history):
    for _ in range(3):
        history.append([1])
    history.undo(3)
    assert any(b"batch3" in file.read_bytes() for file in history.files())
    history.delete(range(3, 5))
    assert not any(b"batch3" in file.read_bytes() for file in history.files())
    history.check()


def test_what_cannot_be_taken_back_is_refused_with_the_cause(history):
    for _ in range(3):
        history.append([1])
    history.undo(4)
    history.delete(range(1, 2))
    causes = {2: "Version 1 has been deleted", 4: "Version 5 has taken", 5: "not an append"}
    for number, cause in causes.items():
        with pytest.raises(Conflict, match=cause):
            history.undo(number)
    uploads.add_version(*history.where, history.file, filename="", mode="replace", options=None)
    with pytest.raises(Conflict, match="Version 6 replaced all rows"):
        history.undo(3)
