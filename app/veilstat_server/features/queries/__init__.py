"""Routes for queries, their plans and their rehearsal."""
