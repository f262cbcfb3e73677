"""How a feature's route answers as a job."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from fastapi import Depends, Header, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from veilstat.core.errors import BudgetExhausted, VeilstatError
from veilstat_server.auth.access import Caller, CallerDep, confirm_key
from veilstat_server.db.database import Database
from veilstat_server.http.dependencies import DatabaseDep, SettingsDep
from veilstat_server.http.problems import PAYMENT_ERRORS, documented
from veilstat_server.jobs.kinds import AnyKind, JobKind, JobSource, RequestT
from veilstat_server.jobs.queue import enqueue
from veilstat_server.jobs.reading import has_ended, read_job
from veilstat_server.jobs.schemas import Job
from veilstat_server.settings import Settings
from veilstat_server.shutdown import stopping

MAX_WAIT_SECONDS = 3600

_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE)


def job_route(kind: AnyKind, *errors: type[VeilstatError]) -> dict[str, Any]:
    """Arguments for a route's decorator that document its job, typed result and extra errors."""
    model = Job.__class_getitem__(kind.result)
    if BudgetExhausted in errors:
        errors += PAYMENT_ERRORS
    return {
        "response_model": model,
        "response_description": "The job, which has ended",
        "responses": {
            202: {"model": model, "description": "The job, queued or running"},
            **documented(*dict.fromkeys(errors)),
        },
    }


@dataclass(frozen=True)
class Jobs:
    """One request's way to start a job, or to answer with one."""

    database: Database
    settings: Settings
    caller: Caller
    wait_seconds: float

    def submit(
        self,
        kind: JobKind[RequestT, Any],
        request: RequestT,
        *,
        sources: Sequence[JobSource] = (),
        input_file: Path | None = None,
    ) -> Response:
        """Queue a job in a transaction of its own, and answer with it. Call from a `def` route."""
        with self.database.write() as connection:
            confirm_key(connection, self.caller)
            job_id = enqueue(
                connection,
                self.settings,
                kind,
                request,
                client_id=self.caller.id,
                sources=sources,
                input_file=input_file,
            )
        return self.answer(job_id)

    def answer(
        self, job_id: str, *, replayed: bool = False, unfinished_status: int = 202
    ) -> Response:
        """Answer with a job whose transaction has been committed."""
        return _JobResponse(self, job_id, replayed, unfinished_status)


class _JobResponse(Response):
    """Waits as it is being sent, on the event loop, so a waiting caller holds no thread."""

    def __init__(self, jobs: Jobs, job_id: str, replayed: bool, unfinished_status: int) -> None:
        super().__init__()
        self._job = (jobs.database, jobs.caller, job_id)
        self._location = f"{jobs.settings.root_path}/v1/jobs/{job_id}"
        self._wait_seconds = jobs.wait_seconds
        self._replayed = replayed
        self._unfinished_status = unfinished_status

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._wait(Request(scope, receive))
        response = await run_in_threadpool(self._current_state)
        response.background = self.background
        await response(scope, receive, send)

    async def _wait(self, request: Request) -> None:
        start = monotonic()
        while (waited := monotonic() - start) < self._wait_seconds:
            if stopping.is_set() or await request.is_disconnected():
                return
            if await run_in_threadpool(has_ended, *self._job):
                return
            # Short jobs are noticed at once, and long waits cost next to nothing.
            await asyncio.sleep(min(max(waited / 50, 0.01), 0.25))

    def _current_state(self) -> Response:
        database, caller, job_id = self._job
        if self._wait_seconds:
            with database.read() as connection:
                confirm_key(connection, caller)
        job = read_job(database, caller, job_id)
        job.replayed = self._replayed
        return Response(
            job.model_dump_json(),
            status_code=200 if job.status.has_ended else self._unfinished_status,
            media_type="application/json",
            headers={"Location": self._location, "Cache-Control": "no-store"},
        )


async def _jobs(
    request: Request,
    database: DatabaseDep,
    settings: SettingsDep,
    caller: CallerDep,
    _prefer: Annotated[
        str,
        Header(
            alias="Prefer",
            description="`wait=N` holds the answer until the job ends or N seconds pass.",
        ),
    ] = "",
) -> Jobs:
    # RFC 7240: several headers are one list, and a preference that is not understood is ignored.
    wait = _WAIT.search(",".join(request.headers.getlist("prefer")))
    return Jobs(database, settings, caller, min(float(wait[1]), MAX_WAIT_SECONDS) if wait else 0)


JobsDep = Annotated[Jobs, Depends(_jobs)]
