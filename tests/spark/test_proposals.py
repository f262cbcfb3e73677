"""A proposal for a registered table, and a query that uses it."""

import numpy as np

from tests.spark.support import register, write_folder


def test_a_registered_table_gets_a_proposal_whose_lists_queries_check(spark_service, lake):
    rows = np.arange(3000)
    table = {"u": rows // 3, "town": ["Aby", "Bole"] * 1500, "pay": 20.0 + rows % 10}
    name = register(spark_service, {"privacy_unit": "u"}, folder=write_folder(lake, table))
    owner = spark_service.admin
    proposal = owner.policies.propose(name, epsilon=100, mechanism="laplace")
    proposed = proposal["proposed"]
    assert proposed["max_rows_per_unit"] in (4, 8)
    assert proposed["bounds"]["pay"][1] in (32, 64)
    assert proposed["values"] == {"town": ["Aby", "Bole"]}

    proposal["policy"]["columns"]["town"]["proposed_values"] = ["Aby"]
    owner.policies.apply(name, proposal)
    answer = owner.query(f"SELECT town, SUM(pay) FROM {name} GROUP BY town", epsilon=100)
    assert [row["town"] for row in answer.rows] == ["Aby"]
    assert abs(answer.body["threshold"] - 1000) <= 5
