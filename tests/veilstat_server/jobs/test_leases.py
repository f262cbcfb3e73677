"""The queue's rules, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import NoResultFound

from tests.veilstat_server.jobs.kinds import EXACT, PAID, Script
from veilstat.core.errors import NotFound, RateLimited
from veilstat_server.auth.access import Caller, Role
from veilstat_server.auth.registry import create_client, find_client
from veilstat_server.db.schema import now
from veilstat_server.http.paging import Page
from veilstat_server.jobs import reading
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.folders import JobFolders, seal
from veilstat_server.jobs.kinds import JobSource
from veilstat_server.jobs.leases import MAX_CRASHES, Leases
from veilstat_server.jobs.outcomes import Success
from veilstat_server.jobs.pool import sweep
from veilstat_server.jobs.queue import enqueue, purge, take_draw
from veilstat_server.jobs.quotas import usage
from veilstat_server.settings import Settings

ADMIN = Caller("admin", "admin", Role.ADMIN)


class Queue:
    def __init__(self, database, folder):
        self.database = database
        self.settings = Settings(data_dir=folder / "data", max_waiting_jobs=8)
        self.settings.data_dir.mkdir()
        self.folders = JobFolders(self.settings)
        self.leases = Leases(database, self.settings, [EXACT.name, PAID.name])

    def add(self, kind=EXACT, client_id="ana", **options):
        with self.database.write() as connection:
            return enqueue(
                connection, self.settings, kind, Script(), client_id=client_id, **options
            )

    def complete(self, lease, text="result"):
        output = self.folders.output_dir(lease.token)
        output.mkdir(parents=True)
        (output / "data.csv").write_text(text)
        self.leases.finish(lease, Success("{}", seal(output)))

    def turn_back(self, column):
        with self.database.write() as connection:
            past = {column: now() - timedelta(seconds=1)}
            connection.execute(update(jobs).where(jobs.c[column].is_not(None)).values(past))

    def lapse(self, alive=()):
        self.turn_back("lease_ends_at")
        self.leases.recover(alive=alive)

    def job(self, job_id):
        return reading.read_job(self.database, ADMIN, job_id)

    def stored(self, column):
        with self.database.read() as connection:
            return connection.scalars(select(jobs.c[column]).order_by(jobs.c.serial)).all()

    def files(self):
        return [file.read_text() for file in self.settings.data_dir.rglob("*") if file.is_file()]


@pytest.fixture
def queue(database, tmp_path):
    return Queue(database, tmp_path)


@pytest.fixture
def upload(tmp_path):
    (file := tmp_path / "people.csv").write_text("personal")
    return file


def test_a_job_is_undone_with_its_transaction(queue, upload):
    def charge_and_fail():
        with queue.database.write() as connection:
            enqueue(connection, queue.settings, PAID, Script(), client_id="ana", input_file=upload)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        charge_and_fail()
    sweep(queue.database, queue.settings)
    assert queue.leases.claim() is None
    assert queue.files() == []


def test_each_job_goes_to_one_of_many_workers(queue):
    added = [queue.add() for _ in range(6)]
    with ThreadPoolExecutor(8) as threads:
        claimed = list(threads.map(lambda _: queue.leases.claim(), range(12)))
    assert sorted(lease.job_id for lease in claimed if lease) == sorted(added)


def test_clients_take_turns(queue):
    first, second, third, other = [queue.add(client_id=name) for name in ("a", "a", "a", "b")]
    assert [queue.leases.claim().job_id for _ in range(4)] == [first, other, second, third]


def test_the_limit_on_waiting_jobs_is_each_clients_own(queue, upload):
    for _ in range(8):
        queue.add()
    with pytest.raises(RateLimited, match="8 jobs waiting"):
        queue.add(input_file=upload)
    assert not upload.exists()
    assert queue.files() == []
    assert queue.job(queue.add(client_id="other")).status == "queued"


def test_a_worker_that_lost_its_lease_publishes_nothing(queue):
    job_id = queue.add()
    stale = queue.leases.claim()
    queue.lapse()
    fresh = queue.leases.claim()
    queue.complete(stale, "stale")
    assert queue.job(job_id).status == "running"
    queue.complete(fresh, "fresh")
    sweep(queue.database, queue.settings)
    assert queue.job(job_id).files == ["data.csv"]
    assert queue.files() == ["fresh"]


def test_a_lease_in_good_hands_is_not_taken_back(queue):
    job_id = queue.add(PAID)
    lease = queue.leases.claim()
    queue.leases.recover(alive=[])
    queue.lapse(alive=[lease.token])
    assert queue.job(job_id).status == "running"


def test_a_paid_job_never_runs_twice(queue):
    job_id = queue.add(PAID)
    lease = queue.leases.claim()
    queue.lapse()
    queue.complete(lease)
    assert queue.leases.claim() is None
    assert (queue.job(job_id).error_code, queue.job(job_id).files) == ("release_failed", [])


def test_a_paid_job_draws_once_unless_a_shutdown_hands_it_back(queue):
    def draw():
        with queue.database.write() as connection:
            take_draw(connection, job_id)

    job_id = queue.add(PAID)
    stopped = queue.leases.claim()
    draw()
    queue.leases.hand_back(stopped)
    with pytest.raises(NoResultFound):
        draw()
    assert queue.leases.claim().job_id == job_id
    draw()
    queue.leases.hand_back(stopped)  # a lease that is lost hands nothing back
    with pytest.raises(NoResultFound):
        draw()


def test_a_spare_worker_takes_only_a_job_that_has_waited_for_its_clients_share(queue):
    first, second, _third = (queue.add() for _ in range(3))
    assert queue.leases.claim(patience=[600]) is None
    assert queue.leases.claim(patience=[0]).job_id == first
    assert queue.leases.claim(patience=[0, 600]) is None
    assert queue.leases.claim(patience=[0, 0]).job_id == second
    assert queue.leases.claim(patience=[0, 0]) is None
    other = queue.add(client_id="other")
    assert queue.leases.claim(patience=[0]).job_id == other


def test_a_paid_job_waits_while_the_disk_is_nearly_full(queue):
    paid, exact = queue.add(PAID), queue.add()
    settings = Settings(data_dir=queue.settings.data_dir, min_free_disk="1EiB")
    short_of_room = Leases(queue.database, settings, [EXACT.name, PAID.name])
    assert (short_of_room.claim().job_id, short_of_room.claim()) == (exact, None)
    assert queue.leases.claim().job_id == paid


def test_a_quota_counts_a_jobs_expected_size_and_then_its_real_one(queue):
    def used():
        with queue.database.read() as connection:
            return usage(connection, settings, ana)[0]

    with queue.database.write() as connection:
        create_client(connection, "ana", Role.ANALYST)
        ana = find_client(connection, "ana").id
    settings = Settings(data_dir=queue.settings.data_dir, result_quota=1000)
    leases = Leases(queue.database, settings, [PAID.name])
    *_, last = (queue.add(PAID, ana, expected_bytes=100) for _ in range(3))
    assert used() == 300
    leases.give_up(leases.claim(), crashed=True)
    assert used() == 200
    queue.complete(leases.claim(), "x" * 1500)
    assert used() == 100 + 1500 + len("{}")
    assert leases.claim() is None  # the noise has made a result larger than the whole quota
    assert queue.leases.claim().job_id == last


def test_a_job_that_keeps_killing_its_worker_fails_and_leaves_nothing(queue, upload):
    job_id = queue.add(input_file=upload)
    for _ in range(MAX_CRASHES):
        sweep(queue.database, queue.settings)
        assert queue.files() == ["personal"]
        assert queue.leases.claim().job_id == job_id
        queue.lapse()
    assert queue.job(job_id).error_code == "interrupted"
    assert queue.files() == []
    assert queue.stored("request") == [None]


def test_exact_results_expire_and_paid_ones_do_not(queue):
    exact, paid = queue.add(), queue.add(PAID)
    queue.complete(queue.leases.claim(), "exact")
    queue.complete(queue.leases.claim(), "paid")
    assert timedelta(days=6.99) < queue.job(exact).expires_at - now() < timedelta(days=7)
    queue.turn_back("expires_at")
    with pytest.raises(NotFound, match="expire"):
        queue.job(exact)
    sweep(queue.database, queue.settings)
    assert queue.stored("id") == [paid]
    assert queue.files() == ["paid"]


def test_erasure_takes_the_exact_jobs_of_its_versions_alone(queue):
    erased, kept = JobSource("people", "d1", "v1"), JobSource("people", "d1", "v2")
    done = queue.add(sources=[erased, JobSource("other", "d2", "v3")])
    paid, later = queue.add(PAID, sources=[erased]), queue.add(sources=[kept])
    for text in ("erased", "paid", "later"):
        queue.complete(queue.leases.claim(), text)
    running, waiting = queue.add(sources=[erased]), queue.add(sources=[erased])
    lease = queue.leases.claim()
    with queue.database.write() as connection:
        assert purge(connection, queue.settings, dataset_id="d1", version_ids=["v1"]) == 3
    assert sorted(queue.files()) == ["later", "paid"]
    queue.complete(lease, "too late")
    assert done not in queue.stored("id")
    assert [queue.job(job).status for job in (paid, later)] == ["done", "done"]
    assert {queue.job(job).error_code for job in (running, waiting)} == {"data_removed"}


def test_deleting_a_dataset_takes_its_paid_jobs_too(queue):
    for dataset in ("deleted", "other"):
        queue.add(PAID, sources=[JobSource(dataset, dataset, "v")])
        queue.complete(queue.leases.claim(), dataset)
    waiting = queue.add(PAID, sources=[JobSource("deleted", "deleted", "v")])
    with queue.database.write() as connection:
        assert purge(connection, queue.settings, dataset_id="deleted") == 2
    assert queue.files() == ["other"]
    assert queue.job(waiting).error_code == "data_removed"
    assert queue.job(waiting).expires_at is not None


def test_pages_list_each_job_once_and_newest_first(queue):
    added = [queue.add(sources=[JobSource("people", "d", "v")]) for _ in range(3)]
    queue.add()
    filters = {"status": "queued", "kind": EXACT.name, "dataset": "people"}
    with queue.database.read() as connection:
        first = reading.list_jobs(connection, ADMIN, Page(2, None), **filters)
        second = reading.list_jobs(connection, ADMIN, Page(2, first.next), **filters)
    assert [job.id for job in first.jobs + second.jobs] == added[::-1]
    assert second.next is None


def test_an_id_with_a_nul_is_no_jobs_id(queue):
    job_id = queue.add() + "\0"
    assert reading.has_ended(queue.database, ADMIN, job_id)
    with pytest.raises(NotFound):
        queue.job(job_id)
