"""A service with generated data in it, for a first look."""
