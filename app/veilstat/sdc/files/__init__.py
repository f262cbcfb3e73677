"""Released tables in the formats of statistical programs, and the record of each file."""
