"""Proposes bounds, a cap and group values for a policy, privately."""
