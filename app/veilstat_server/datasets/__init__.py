"""Datasets: their versions, policies and budgets."""
