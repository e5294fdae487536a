"""Pure functions from samples to a breach, or to None."""
