"""The lasting record of the files that jobs made."""
