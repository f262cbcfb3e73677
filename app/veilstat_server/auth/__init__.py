"""Who calls the service: clients, their roles and keys, and the log of what they did."""
