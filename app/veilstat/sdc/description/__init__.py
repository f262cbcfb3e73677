"""Proposes what a table's columns are, from their names, labels and values."""
