"""Routes and jobs that synthesise."""
