"""From SQL or JSON to a `Query`. Users' SQL is never run."""
