"""Synthetic tracks. Only `measurement` lets anything of the real trips through, and with noise."""
