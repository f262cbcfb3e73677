"""Private heat maps of tracks, and the owner's checks before publishing one."""
