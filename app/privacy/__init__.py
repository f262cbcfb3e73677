"""Noise, accounting and private estimates. Nothing here does I/O or knows of a service."""
