"""Wires the features' routes into one application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.anonymize import routes as anonymize
from app.api import health
from app.api.document import finished
from app.api.problems import install_problem_handlers
from app.api.request_log import RequestLog
from app.clients import routes as clients
from app.console import routes as console
from app.datasets import budget_routes, policy_routes, spark_routes
from app.datasets import routes as datasets
from app.db.database import Database
from app.geo import routes as geo
from app.jobs import routes as jobs
from app.ledger import routes as ledger
from app.local import routes as local
from app.local.express import ExpressLane
from app.logs import configure_logs
from app.operations import routes as operations
from app.queries import routes as queries
from app.rehearsal import routes as rehearsal
from app.risk import routes as risk
from app.settings import Settings
from app.startup import keep_files_private
from app.synthesis import routes as synthesis
from app.utility import routes as utility
from app.worker import KINDS

# Routes are tried in order, so the busiest come first.
_FEATURES = (
    local, queries, jobs, clients, datasets, spark_routes, policy_routes, budget_routes, ledger,
    geo, risk, anonymize, synthesis, utility, rehearsal, operations, health, console,
)  # fmt: skip


def create_app() -> FastAPI:
    """The database must have been migrated: see `app.startup.prepare`."""
    app = FastAPIOffline(
        title="Veilstat",
        summary="Privacy-preserving analytics",
        version=version("veilstat"),
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        # Telemetry can record exception messages, and those can quote a row.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    for feature in _FEATURES:
        app.include_router(feature.router)
    install_problem_handlers(app)
    app.add_middleware(ExpressLane)
    app.add_middleware(RequestLog)

    draft, job_results = app.openapi, {kind.name: kind.result for kind in KINDS}
    app.openapi = cache(lambda: finished(draft(), job_results))  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    configure_logs()
    app.state.settings = settings = Settings()
    keep_files_private(settings)
    app.state.database = database = Database.open(settings)
    yield
    database.close()
