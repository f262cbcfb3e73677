"""The masking methods, on arrays and Arrow columns."""
