"""Veilstat: a REST service for privacy-preserving analytics."""
