"""The REST service, its workers, its console and its command line."""
