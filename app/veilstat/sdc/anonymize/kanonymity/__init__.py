"""Reaching k, l and t by generalising and suppressing cells, with the least loss."""
