"""The route and job that compare two datasets."""
