"""The route that proposes a policy."""
