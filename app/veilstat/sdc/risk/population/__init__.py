"""How many people are unique in the population, estimated from a sample of it."""
