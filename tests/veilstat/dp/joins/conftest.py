import duckdb
import pytest

from tests.veilstat.dp.joins.warehouse import LocalWarehouse, tables


@pytest.fixture(scope="session")
def warehouse(local_settings):
    return LocalWarehouse(local_settings, tables())


@pytest.fixture(scope="session")
def plain():
    """By privacy unit: DuckDB with decimals, and with the rows that lead to a unit."""
    connections = {unit: duckdb.connect(config={"threads": 1}) for unit in ("acct", "owner")}
    for unit, connection in connections.items():
        kept = {
            "accounts": f"WHERE {unit} IS NOT NULL",
            "visits": "SEMI JOIN accounts USING (acct)",
            "logins": "SEMI JOIN accounts USING (acct)",
            "items": "SEMI JOIN visits USING (acct, day)",
        }
        for name, table in tables().items():
            cells = (
                f"{c.name}{'::DECIMAL(9, 1)' * (c.type == 'double')} AS {c.name}"
                for c in table.schema
            )
            select = f"SELECT {', '.join(cells)} FROM given {kept.get(name, '')}"
            connection.register("given", table).execute(f"CREATE TABLE {name} AS {select}")
    yield connections
    for connection in connections.values():
        connection.close()
