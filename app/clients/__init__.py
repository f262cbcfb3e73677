"""Who calls the service: clients, their roles and their keys."""
