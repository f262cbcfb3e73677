"""A table may change between any two readings. No unit may then pass its cap."""

import numpy as np
import pyarrow as pa
import pytest

from tests.support.local_release import policy_for
from tests.support.service import unique_name
from tests.veilstat.dp.heatmaps.support import MAP
from veilstat.core.columns import Column, ColumnType
from veilstat.dp.heatmaps.plans import plan_map
from veilstat.dp.heatmaps.schemas import HeatmapRequest
from veilstat.engines.exact import read_columns
from veilstat.engines.ladders import LadderScan
from veilstat.engines.points import PointScan
from veilstat.engines.scan import Scan
from veilstat.engines.spark.locations import Location
from veilstat.privacy.contributions import RowWeight
from veilstat.privacy.ladder import NUMBER_RUNGS
from veilstat.privacy.plan.terms import GRID, Clamped, Rows, Sum, UnitWeight
from veilstat_server.datasets.catalog import Version
from veilstat_server.datasets.storage import open_registered, open_rows

COLUMNS = (
    Column("user", ColumnType.INTEGER),
    Column("lat", ColumnType.NUMBER),
    Column("lon", ColumnType.NUMBER),
)
PEOPLE = 40


@pytest.fixture
def restless(spark, both_engines):
    """A view in which every unit has other rows at each reading, even within one statement."""
    view = f"census.{unique_name('restless')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"""
        CREATE VIEW {view} AS SELECT id % {PEOPLE} AS user, 50.5e0 AS lat, 10.5e0 AS lon
        FROM range(4000) WHERE id < 200 OR double(reflect('java.lang.Math', 'random')) < 0.5
    """)
    version = Version("test", 1, COLUMNS, (), 0, Location("table", view))
    with open_rows(
        both_engines.model_copy(update={"spark_locations": "census"}), version
    ) as session:
        yield session, policy_for(version, privacy_unit="user")


def test_a_query_weighs_the_very_rows_that_it_sums(restless):
    scan = Scan(*restless, Rows())
    scan.unit_sizes()
    for _ in range(2):
        [[mass, rows]] = scan.sums([], None, [Sum(UnitWeight(2)), Sum(1)])
        assert 0 <= PEOPLE * 2 * GRID - mass < rows


def test_a_ladder_sizes_the_very_rows_that_it_sums(restless):
    weight, value = RowWeight.of(1, None, is_user_level=False), Clamped(COLUMNS[1], 0, 99)
    ladders = LadderScan(
        Scan(*restless, Rows()), [], pa.table({}), None, weight, value, NUMBER_RUNGS
    )
    for ladder in (ladders.counts(), ladders.means(), ladders.totals(np.array([3.0]))):
        assert 0 <= PEOPLE * GRID - ladder.cells.values.sum() < 4000


def test_a_map_weighs_the_very_points_that_it_sums(restless):
    session, policy = restless
    points = PointScan(session, policy, plan_map(HeatmapRequest(**MAP), policy).binning)
    points.unit_sizes()
    for _ in range(2):
        assert 0 <= PEOPLE * GRID - points.weights(1).values.sum() < 4000


def test_columns_that_swap_places_while_a_table_is_opened_keep_their_names(spark, both_engines):
    """Cells are taken by position, so a hidden column could be read as a visible one."""
    view = f"census.{unique_name('swapping')}"
    spark.sql("CREATE SCHEMA IF NOT EXISTS census")
    spark.sql(f"CREATE VIEW {view} AS SELECT 'shown' AS town, 'secret' AS illness")
    settings = both_engines.model_copy(update={"spark_locations": "census"})
    with open_registered(settings, Location("table", view)) as table:
        columns, _ = table.columns()
        spark.sql(f"CREATE OR REPLACE VIEW {view} AS SELECT 'secret' AS illness, 'shown' AS town")
        found = read_columns(table.session(columns), columns, columns)
    assert found.to_pylist() == [{"town": "shown", "illness": "secret"}]
