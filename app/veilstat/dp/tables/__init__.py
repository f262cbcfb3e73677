"""Sets of tables that add up, for one charge."""
