"""The files of a release. They are made from noisy values and the request alone."""
