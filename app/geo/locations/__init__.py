"""Maps of the locations that devices report to a collection."""
