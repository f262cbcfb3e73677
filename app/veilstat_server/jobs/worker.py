"""A worker takes jobs in turn, has its runner do them, and holds the runner to its limits."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic, sleep

import structlog

from veilstat.core.disk import is_disk_full
from veilstat.core.errors import Unavailable
from veilstat.privacy.timing import next_step, randomised_limit
from veilstat_server.jobs import outcomes
from veilstat_server.jobs.folders import JobFolders, remove
from veilstat_server.jobs.kinds import Handlers
from veilstat_server.jobs.leases import Lease, Leases
from veilstat_server.jobs.outcomes import Failure, Outcome
from veilstat_server.jobs.runner import Progress, Runner, RunnerDied
from veilstat_server.settings import Settings

log = structlog.get_logger()

_IDLE_SECONDS = 0.02
_SPARE_IDLE_SECONDS = 0.25
_WATCH_SECONDS = 0.05
_PROGRESS_SECONDS = 0.25
_RETRY_SECONDS = 1.0
# How long a paid job may hold up a shutdown, so that few of them have to draw again.
_PAID_GRACE_SECONDS = 8.0


class _Abandoned(Exception):
    """The job was cancelled or passed on."""


class _Stopped(Exception):
    """By a shutdown or a lost database. The job has met no limit and shown nothing."""


class _OverLimit(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Worker:
    """With `patience` it is a spare: see `Leases.claim`. An idle spare has no runner."""

    def __init__(
        self,
        leases: Leases,
        settings: Settings,
        handlers: Handlers,
        stopping: threading.Event,
        patience: Sequence[float] | None = None,
    ) -> None:
        self._leases = leases
        self._settings = settings
        self._stopping = stopping
        self._patience = patience
        self._grace_ends = math.inf
        self._runner = Runner(settings, handlers)
        self.lease: Lease | None = None

    def run(self) -> None:
        pause, idle = 0.0, _IDLE_SECONDS if self._patience is None else _SPARE_IDLE_SECONDS
        while not self._stopping.wait(pause):
            try:
                pause = 0 if self._take_one_job() else idle
            except Exception:  # a full disk or a lost database: the lease will lapse
                log.exception("job_worker_error")
                pause = _RETRY_SECONDS
        self._runner.kill()

    def _take_one_job(self) -> bool:
        if self._patience is None:
            self._runner.warm_up()
        self.lease = lease = self._leases.claim(patience=self._patience)
        if lease is None:
            if self._patience is not None:
                self._runner.kill()
            return False
        try:
            self._finish(lease, self._supervise(lease))
        except RunnerDied:
            log.error("job_runner_died", job=lease.job_id, kind=lease.kind)
            self._leases.give_up(lease, crashed=True)
        except _Abandoned:
            self._leases.give_up(lease, crashed=False)
        except _Stopped:
            self._record(partial(self._leases.hand_back, lease))
            log.info("job_handed_back", job=lease.job_id, kind=lease.kind)
        finally:
            self.lease = None
            remove(JobFolders(self._settings).work / lease.token)
        # The next job's start shows whether the runner was kept, so this limit is not sharp either.
        if self._runner.memory_bytes() > randomised_limit(self._settings.job_memory / 4):
            self._runner.kill()  # what one job left allocated must not count against the next
        return True

    def _supervise(self, lease: Lease) -> Outcome:
        """Returns or raises with the runner either idle or dead, never still at work."""
        if self._stopping.is_set():  # since the claim began
            raise _Stopped
        started = monotonic()
        heartbeat = _Heartbeat(self._leases, lease, self._settings.job_lease_seconds)
        try:
            self._runner.start(lease)
            outcome = self._watch(lease, heartbeat)
        except _OverLimit as over:
            self._runner.kill()
            outcome = over.failure
        except BaseException:
            self._runner.kill()
            self._hold(lease, heartbeat, started)
            raise
        if not self._hold(lease, heartbeat, started) and not isinstance(outcome, Failure):
            raise _Stopped  # published now, it would show that it had ended early
        return outcome

    def _hold(self, lease: Lease, heartbeat: "_Heartbeat", started: float) -> bool:
        """Waits for the step and the floor. False if a shutdown comes first.

        The worker waits too: if it took another job, that job's start would show the end.
        """
        if lease.floor_seconds is None:
            return True
        until = started + max(next_step(monotonic() - started), lease.floor_seconds)
        while (left := until - monotonic()) > 0:
            if self._is_out_of_grace():
                return False
            sleep(min(left, _WATCH_SECONDS))
            if not heartbeat.beat():
                self._runner.kill()  # as if it were still at work: a warm one would tell
                break
        return True

    def _is_out_of_grace(self) -> bool:
        if self._stopping.is_set():
            self._grace_ends = min(self._grace_ends, monotonic() + _PAID_GRACE_SECONDS)
        return monotonic() >= self._grace_ends

    def _limits(self, lease: Lease) -> tuple[float, float]:
        """Seconds and bytes. Memory stays within the operator's limit."""
        seconds, memory = self._settings.job_seconds, self._settings.job_memory
        if lease.floor_seconds is None:
            return seconds, memory
        return randomised_limit(seconds), randomised_limit(0.8 * memory)

    def _watch(self, lease: Lease, heartbeat: "_Heartbeat") -> Outcome:
        seconds, memory = self._limits(lease)
        time_is_up = math.inf
        next_check = monotonic() + _WATCH_SECONDS
        while True:
            message = self._receive(has_begun=time_is_up < math.inf)
            if message == outcomes.DATABASE_LOST:
                raise _Stopped
            if isinstance(message, Outcome):
                return message
            if message is not None:
                time_is_up = min(time_is_up, monotonic() + seconds)
                heartbeat.note(message)
            if monotonic() < next_check:
                continue
            next_check = monotonic() + _WATCH_SECONDS
            if monotonic() > time_is_up:
                raise _OverLimit(outcomes.out_of_time(self._settings.job_seconds))
            if self._runner.memory_bytes() > memory:
                raise _OverLimit(outcomes.out_of_memory(self._settings.job_memory.human_readable()))
            if self._is_out_of_grace() if lease.paid else self._stopping.is_set():
                raise _Stopped
            if not heartbeat.beat():
                raise _Abandoned

    def _receive(self, *, has_begun: bool) -> Progress | Outcome | None:
        try:
            return self._runner.receive(_WATCH_SECONDS)
        except RunnerDied:
            # While it starts, a runner cannot yet ignore a signal to the whole process group.
            if not has_begun and self._stopping.wait(_WATCH_SECONDS):
                raise _Stopped from None
            raise

    def _finish(self, lease: Lease, outcome: Outcome) -> None:
        self._record(partial(self._leases.finish, lease, outcome))
        ending = outcome.code if isinstance(outcome, Failure) else "done"
        log.info("job_ended", job=lease.job_id, kind=lease.kind, outcome=ending)

    def _record(self, write: Callable[[], None]) -> None:
        """Waits out an outage or a full disk, since a paid job whose lease lapses is lost."""
        while True:
            try:
                return write()
            except (Unavailable, OSError) as error:
                will_pass = isinstance(error, Unavailable) or is_disk_full(error)
                if self._is_out_of_grace() or not will_pass:
                    raise
                sleep(_RETRY_SECONDS)


class _Heartbeat:
    """Keeps a lease and the stored progress fresh, with few writes."""

    def __init__(self, leases: Leases, lease: Lease, lease_seconds: float) -> None:
        self._leases = leases
        self._lease = lease
        self._renewal_seconds = lease_seconds / 5
        self._stored = self._latest = Progress(0, None)
        self._stored_at = monotonic()

    def note(self, progress: Progress) -> None:
        if not self._lease.paid:
            self._latest = Progress(
                max(progress.fraction, self._latest.fraction), progress.stage or self._latest.stage
            )

    def beat(self) -> bool:
        """False once the lease is known to be lost."""
        age = monotonic() - self._stored_at
        has_news = self._latest != self._stored and age > _PROGRESS_SECONDS
        with suppress(Unavailable):
            if has_news or age > self._renewal_seconds:
                self._leases.renew(self._lease, self._latest.fraction, self._latest.stage)
                self._stored, self._stored_at = self._latest, monotonic()
            return self._leases.is_held(self._lease)
        return True
