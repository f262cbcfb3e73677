"""Local DP: collections of reports that devices randomised themselves, and their decoding."""
