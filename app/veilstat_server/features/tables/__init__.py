"""The routes and job of a set of tables."""
