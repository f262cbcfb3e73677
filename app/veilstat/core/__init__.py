"""What all methods share: errors, columns, equivalence classes, geometry and reports."""
