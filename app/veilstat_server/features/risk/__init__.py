"""Routes and jobs that score risk."""
