"""Pure types that describe a table and its privacy policy."""
