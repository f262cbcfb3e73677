"""What each engine can do. A request for anything else is refused before it costs anything."""

from collections.abc import Iterable, Sequence
from enum import Enum, StrEnum

from veilstat.core.errors import InvalidRequest
from veilstat.core.spatial.areas import Area
from veilstat.engines.spark.effort import check_effort
from veilstat.privacy.plan.expressions import Expression
from veilstat.privacy.policy import Policy


class Ability(Enum):
    AGGREGATE = "compute aggregates"
    READ_ROWS = "hand out single rows"
    CHANGE_ROWS = "add or erase rows"
    READ_OLD_VERSIONS = "read earlier versions"
    FIND_H3_CELLS = "find H3 cells"
    JOIN = "join tables or run subqueries"
    NEST_DEEPLY = "run deeply nested expressions"


class EngineKind(StrEnum):
    DUCKDB = "duckdb"
    SPARK = "spark"

    def can(self, ability: Ability) -> bool:
        return ability in _ABILITIES[self]

    def require(self, ability: Ability, advice: str, *, field: str | None = None) -> None:
        if not self.can(ability):
            cause = f"This table stays on {self.title()}, where the service cannot {ability.value}."
            raise InvalidRequest(f"{cause} {advice}", field=field)

    def check_nesting(
        self, policy: Policy, expressions: Iterable[Expression], areas: Sequence[Area] = ()
    ) -> None:
        if not self.can(Ability.NEST_DEEPLY):
            check_effort(policy, expressions, areas)


_ABILITIES = {EngineKind.DUCKDB: set(Ability), EngineKind.SPARK: {Ability.AGGREGATE}}
