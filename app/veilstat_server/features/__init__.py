"""Each feature's routes, job kinds and tables. Its algorithms are in `veilstat`."""
