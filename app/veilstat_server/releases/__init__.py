"""The one path to a noisy answer: validate, replay, charge, measure, store."""
