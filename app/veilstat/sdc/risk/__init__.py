"""Who in a table can be re-identified, through which columns, and how surely."""
