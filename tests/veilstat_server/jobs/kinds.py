"""Kinds of job that do what a test tells them to."""

import os
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel

from veilstat.core.errors import InvalidRequest, Unavailable
from veilstat_server.jobs.kinds import Handlers, JobKind, NotDrawn
from veilstat_server.jobs.queue import take_draw


class Script(BaseModel):
    text: str = "hello"
    starts: Path | None = None
    """Each attempt adds its process id to this file."""
    gate: Path | None = None
    """The job waits until this file exists."""
    draws: bool = False
    refuse: bool = False
    crash: bool = False
    lose_database_once: bool = False
    before_the_draw: bool = False
    megabytes: int = 0


class Echo(BaseModel):
    text: str


def run(script, job):
    if script.draws:
        with job.database.write() as connection:
            take_draw(connection, job.id)
    text = job.input_file.read_text() if job.input_file else script.text
    job.file("first.txt").write_text(text)
    (job.settings.scratch_dir / "spill").write_text(text)
    os.close(tempfile.mkstemp()[0])
    job.progress(0.5, "Halfway")
    if script.starts:
        with script.starts.open("a") as starts:
            print(os.getpid(), file=starts)
        if script.lose_database_once and len(script.starts.read_text().split()) == 1:
            raise (NotDrawn if script.before_the_draw else Unavailable)("The database is down.")
    ballast = b"x" * (script.megabytes * 2**20)
    while script.gate and not script.gate.exists():
        time.sleep(0.01)
    if script.refuse:
        raise InvalidRequest(f"Cannot use {text}.")
    if script.crash:
        raise ValueError(text)
    job.file("report.html").write_text(str(len(ballast)))
    return Echo(text=text)


EXACT = JobKind("test_exact", Script, Echo, "tests.veilstat_server.jobs.kinds:run")
PAID = JobKind("test_paid", Script, Echo, "tests.veilstat_server.jobs.kinds:run", paid=True)


def no_tables(connection, settings, job_id):
    return {}


HANDLERS = Handlers({kind.name: kind for kind in (EXACT, PAID)}, no_tables)
