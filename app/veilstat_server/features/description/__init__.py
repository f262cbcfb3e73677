"""Routes that show and correct what a dataset's columns are."""
