"""Plans: typed descriptions of what to compute, for any engine."""
