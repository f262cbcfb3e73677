"""The state database: SQLite by default, PostgreSQL for replicas."""
