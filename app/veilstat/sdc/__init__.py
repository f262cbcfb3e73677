"""Statistical disclosure control. Its results are exact, and for the data's owner alone."""
