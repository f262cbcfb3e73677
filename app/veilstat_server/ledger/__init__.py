"""Budgets, and every charge against them."""
