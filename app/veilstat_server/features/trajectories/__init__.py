"""Routes and jobs that take tracks in and release synthetic ones."""
