"""Reads the files that people keep into typed tables."""
