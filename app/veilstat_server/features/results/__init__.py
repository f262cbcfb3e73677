"""Routes for the paid results that are stored, and for clients' quotas of them."""
