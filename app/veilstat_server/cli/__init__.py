"""The `veilstat` command: `serve`, and a front for the Python client."""

import sys

# httpx would import its own command line, and with it click and a syntax highlighter, on every
# call. It carries on without them.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
