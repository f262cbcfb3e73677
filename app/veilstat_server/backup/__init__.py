"""Running the service: metrics, backups, and the hold that follows a restore."""
