"""Tables that stay on a Spark cluster, reached through Spark Connect."""

import warnings

# Everything passes as Arrow, so the client's doubts about pandas do not apply.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
# The failure itself is logged.
warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]", UserWarning)
