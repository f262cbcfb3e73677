"""The `veilstat` command: `serve`, and a front for the Python client."""
