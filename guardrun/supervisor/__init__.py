"""The life of a run: admission, watching, the stop and the record."""
