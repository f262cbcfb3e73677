"""Routes and jobs that anonymise, with saved recipes and keys."""
