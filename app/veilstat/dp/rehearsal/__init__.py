"""Made-up rows in a dataset's public shape, and free queries on them."""
