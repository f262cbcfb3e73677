"""Wires the features' routes into one application."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from anyio import to_thread
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from veilstat_server.auth import routes as clients
from veilstat_server.auth import sign_on_routes
from veilstat_server.backup import routes as backup
from veilstat_server.console import routes as console
from veilstat_server.datasets import (
    budget_routes,
    name_routes,
    policy_routes,
    public_routes,
    reading_routes,
    registration,
)
from veilstat_server.datasets import routes as datasets
from veilstat_server.db.database import Database
from veilstat_server.features.anonymize import routes as anonymize
from veilstat_server.features.description import routes as description
from veilstat_server.features.heatmaps import check_routes, location_routes
from veilstat_server.features.heatmaps import routes as heatmaps
from veilstat_server.features.ldp import device_routes, file_routes, owner_routes
from veilstat_server.features.ldp.fast_path import ReportFastPath
from veilstat_server.features.metrics import routes as metrics
from veilstat_server.features.proposals import routes as proposals
from veilstat_server.features.queries import rehearsal_routes as rehearsal
from veilstat_server.features.queries import routes as queries
from veilstat_server.features.records import routes as records
from veilstat_server.features.results import dataset_routes
from veilstat_server.features.results import routes as results
from veilstat_server.features.risk import routes as risk
from veilstat_server.features.synthesis import routes as synthesis
from veilstat_server.features.tables import routes as tables
from veilstat_server.features.trajectories import routes as tracks
from veilstat_server.features.trajectories import upload_routes
from veilstat_server.features.utility import routes as utility
from veilstat_server.http import health
from veilstat_server.http.admission import Admission
from veilstat_server.http.document import finished
from veilstat_server.http.problems import install_problem_handlers
from veilstat_server.http.request_log import RequestLog
from veilstat_server.jobs import routes as jobs
from veilstat_server.ledger import routes as ledger
from veilstat_server.logs import configure_logs
from veilstat_server.releases.immediate import finish_releases
from veilstat_server.settings import Settings
from veilstat_server.shutdown import watch_server_signals
from veilstat_server.startup import keep_files_private
from veilstat_server.warm_up import warm_up
from veilstat_server.worker import KINDS

# Routes are tried in order, so the busiest come first.
_FEATURES = (
    device_routes, owner_routes, file_routes, queries, jobs, clients, datasets, registration,
    policy_routes, budget_routes, ledger, heatmaps, check_routes, tracks, location_routes,
    upload_routes, risk, anonymize, synthesis, utility, rehearsal, name_routes, metrics, backup,
    tables, records, proposals, description, reading_routes, public_routes, results,
    dataset_routes, health, sign_on_routes, console,
)  # fmt: skip

_THREADS = 256  # far more than a few clients can fill, since each is held to its turns
# A short request gives up the interpreter's lock hundreds of times. Beside another's long
# computation it waits this long each time, and Python's default is 5 ms.
_SWITCH_SECONDS = 0.0002


def create_app() -> FastAPI:
    """The database must have been migrated: see `veilstat_server.startup.prepare`."""
    app = FastAPIOffline(
        title="Veilstat",
        summary="Privacy-preserving analytics",
        version=version("veilstat"),
        redoc_url=None,
        redirect_slashes=False,  # behind a proxy the redirect would send the key over plain HTTP
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        # Telemetry can record exception messages, and those can quote a row.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for feature in _FEATURES:
        app.include_router(feature.router)
    install_problem_handlers(app)
    app.add_middleware(ReportFastPath)
    app.add_middleware(RequestLog)

    draft, job_results = app.openapi, {kind.name: kind.result for kind in KINDS}
    app.openapi = cache(lambda: finished(draft(), job_results))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    configure_logs()
    watch_server_signals()
    app.state.settings = settings = Settings()
    keep_files_private(settings)
    app.state.database = database = Database.open(settings)
    app.state.admission = Admission(settings)
    to_thread.current_default_thread_limiter().total_tokens = _THREADS
    sys.setswitchinterval(_SWITCH_SECONDS)
    warm_up(settings)
    gc.freeze()  # a collection stops every thread, so spare it the libraries' objects
    yield
    await finish_releases()
    database.close()
