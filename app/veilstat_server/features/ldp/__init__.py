"""Collections of reports that devices randomised themselves."""
