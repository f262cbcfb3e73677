from veilstat.dp.tables.schemas import TablesRequest, TablesResult
from veilstat.engines.abilities import Ability
from veilstat_server.jobs.kinds import JobKind

TABLES = JobKind(
    "tables",
    TablesRequest,
    TablesResult,
    "veilstat_server.features.tables.handler:run",
    paid=True,
    needs=Ability.AGGREGATE,
)
KINDS = (TABLES,)
