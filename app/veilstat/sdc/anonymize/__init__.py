"""Anonymisation: recipes of masking methods, and the search for the best of them."""
