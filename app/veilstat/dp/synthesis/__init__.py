"""Differentially private synthesis. Real rows reach its model only through `measuring`."""
