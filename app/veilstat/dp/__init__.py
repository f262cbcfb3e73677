"""Differentially private releases, and the decoding of locally private reports."""
