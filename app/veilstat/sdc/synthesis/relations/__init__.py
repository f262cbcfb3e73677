"""Finds the relations between columns that the real rows keep."""
