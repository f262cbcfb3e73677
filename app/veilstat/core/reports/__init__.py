"""What people open: self-contained HTML pages, their plots, and CSV that is safe to open."""
