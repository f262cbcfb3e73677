"""Backups, restores, and the hold that follows a restore."""
