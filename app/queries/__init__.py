"""Aggregate queries with noise."""
