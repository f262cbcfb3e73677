"""Differentially private synthesis. Only `measuring` and `domains` see real rows."""
