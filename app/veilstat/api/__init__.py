"""The entry points. Each module has a function for notebooks, and the one that it and jobs call."""
