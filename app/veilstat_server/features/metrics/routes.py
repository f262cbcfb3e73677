"""The metrics route. The state's figures are read at each scrape, and only then."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from veilstat_server.auth.access import CallerDep, Role, closed_router
from veilstat_server.datasets.db import datasets
from veilstat_server.db.schema import now
from veilstat_server.http.dependencies import DatabaseDep
from veilstat_server.http.request_metrics import request_collector
from veilstat_server.jobs.db import jobs
from veilstat_server.jobs.schemas import JobStatus
from veilstat_server.ledger.accounts import all_totals
from veilstat_server.ledger.holds import held_since

router = closed_router("operations")


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(caller: CallerDep, database: DatabaseDep) -> PlainTextResponse:
    """Metrics in Prometheus's text format, for the admin and auditors."""
    caller.require(Role.AUDITOR)
    registry = CollectorRegistry()
    registry.register(request_collector())
    with database.read() as connection:
        registry.register(_State(connection))
        return PlainTextResponse(generate_latest(registry), media_type="text/plain; version=0.0.4")


@dataclass(eq=False)
class _State(Collector):
    """Auditors read this: totals from the ledger, and counts of jobs that name no dataset."""

    connection: Connection

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._jobs()
        yield from self._budgets()
        on_hold = held_since(self.connection) is not None
        yield GaugeMetricFamily("veilstat_on_hold", "1 while a restore's hold stands.", on_hold)

    def _jobs(self) -> Iterator[GaugeMetricFamily]:
        by_status = select(jobs.c.status, func.count()).group_by(jobs.c.status)
        counts = dict(self.connection.execute(by_status).all())
        kept = GaugeMetricFamily("veilstat_jobs", "Jobs on record.", labels=["status"])
        for status in JobStatus:
            kept.add_metric([status.value], counts.get(status, 0))
        yield kept
        queued = select(func.min(jobs.c.created_at)).where(jobs.c.status == JobStatus.QUEUED)
        oldest = self.connection.scalar(queued)
        waited = (now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily("veilstat_job_wait_seconds", "The oldest queued job's age.", waited)

    def _budgets(self) -> Iterator[GaugeMetricFamily]:
        labels = ["dataset"]
        limit = GaugeMetricFamily("veilstat_epsilon_budget", "The total budget.", labels=labels)
        spent = GaugeMetricFamily("veilstat_epsilon_spent", "Spent by all clients.", labels=labels)
        live = set(self.connection.scalars(select(datasets.c.name)))
        for name, total in all_totals(self.connection).items():
            if name in live:
                limit.add_metric([name], float(total.budget.epsilon))
                spent.add_metric([name], float(total.accountant.spent(total.spent).epsilon))
        yield from (limit, spent)
