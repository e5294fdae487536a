"""Evidence and what follows from it: reports, provenance, the verdict."""
