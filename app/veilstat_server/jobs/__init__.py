"""Long work, queued in the state database and run by worker processes. Knows no feature."""
