"""Who uploaded, changed or downloaded what."""
