"""Self-contained HTML reports, their plots, and CSV that is safe to open in a spreadsheet."""
