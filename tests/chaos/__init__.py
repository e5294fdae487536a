"""A seeded storm of runs and faults, after which the six promises are checked from outside."""
